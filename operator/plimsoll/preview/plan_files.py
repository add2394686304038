"""`plimsoll plan`: against nothing, a base or a cluster, at the declared load or a multiple of it."""

from collections.abc import Sequence

from plimsoll.manifests.inventory import read_inventory
from plimsoll.preview.base import base_planner
from plimsoll.preview.files import plan_offline
from plimsoll.preview.growth import Growth, grow
from plimsoll.preview.plans import Plans
from plimsoll.rollout.policy import Policy


def plan_files(
    paths: Sequence[str],
    namespace: str,
    policy: Policy,
    *,
    recursive: bool,
    base: Sequence[str] | None,
    cluster: bool,
    context: str | None,
    factor: float | None,
) -> tuple[Plans, Growth | None]:
    """The factor applies to the files, and not to what runs."""
    if base:
        head, against = base_planner(paths, base, namespace, policy, recursive=recursive)
        if factor is None:
            return against(head, ()), None
        return grow(head, lambda files: against(files, files.resources), policy, factor)
    inventory = read_inventory(paths, namespace, recursive=recursive)
    if cluster:
        from plimsoll.preview.cluster import cluster_planner, plan_against_cluster

        if factor is None:
            return plan_against_cluster(inventory, policy, context), None
        return grow(inventory, cluster_planner(inventory, policy, context), policy, factor)
    if factor is None:
        return plan_offline(inventory, policy), None
    return grow(inventory, lambda files: plan_offline(files, policy, files.resources), policy, factor)
