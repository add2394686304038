"""Plans files against a live cluster: its nodes, pods, pools and running plans. It only reads."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from plimsoll.api import kinds
from plimsoll.api.resource import Key, Resource
from plimsoll.controller.cache.cluster import Cache
from plimsoll.errors import PlimsollError
from plimsoll.fleet.bill import bill_of, holdings_of
from plimsoll.fleet.change import change_of
from plimsoll.fleet.forecast import forecast
from plimsoll.fleet.making_room import SHORT_OF_ROOM
from plimsoll.fleet.paper_cluster import PaperCluster
from plimsoll.kube.client import ApiError, Client
from plimsoll.manifests.applying import as_applied, replicas_outlive_an_apply
from plimsoll.manifests.inventory import Inventory
from plimsoll.preview.costs import costs_of, without_emptied_nodes
from plimsoll.preview.files import assumed_accounts, check_specs, config_map_key, with_model, with_priority
from plimsoll.preview.plans import Planned, Plans
from plimsoll.rollout.policy import Policy
from plimsoll.workload.privileges import service_accounts

_NEEDED = (kinds.INFERENCE_DEPLOYMENT, kinds.GPU_POOL, kinds.NODE, kinds.POD, kinds.DEPLOYMENT)
_HELPFUL = (
    kinds.PROFILE,
    kinds.PRIORITY_CLASS,
    kinds.VOLUME_CLAIM,
    kinds.VOLUME,
    kinds.SERVICE_ACCOUNT,
    kinds.LEADER_WORKER_SET,
    *kinds.DRA_KINDS,
    kinds.RESOURCE_QUOTA,
    kinds.LIMIT_RANGE,
    kinds.SERVICE,
    kinds.DISRUPTION_BUDGET,
    kinds.NETWORK_POLICY,
    *kinds.GATEWAY_KINDS,
)
Reading = tuple[Cache, dict[Key, dict[str, str]], list[str]]


class ForbiddenError(PlimsollError):
    """The user may not list a kind that planning needs."""

    def __init__(self, message: str, plural: str) -> None:
        super().__init__(message)
        self.plural = plural


def plan_against_cluster(
    inventory: Inventory,
    policy: Policy,
    context: str | None,
    explained: Collection[Key] = (),
    reading: Reading | None = None,
    *,
    for_everyone: bool = False,
) -> Plans:
    """What applying the files would do. Other resources are shown too where the files change them."""
    rules = inventory.quotas or inventory.limit_ranges
    if not (inventory.resources or inventory.pools or inventory.profiles or inventory.config_maps or rules):
        fix = (
            "add -R to read subfolders" if inventory.unread_folders else "name an InferenceDeployment with -f"
        )
        raise PlimsollError(f"the files given hold nothing to plan: {fix}")
    in_files = [each for each, _ in inventory.resources.values()]
    cache, config_maps, assumed = reading or asyncio.run(
        read_cluster(inventory, in_files, context, for_everyone=for_everyone)
    )
    assumptions = [*inventory.unread_notes(), *assumed]
    if inventory.nodes or inventory.pods:
        assumptions.append("The Nodes and Pods in the files are ignored: the cluster's own are used.")
    pools = (
        {pool.name: pool for pool in cache.pools.current()}
        if cache.pools.declared or not inventory.pools
        else {}
    )
    stated = {
        name: pool.as_its_nodes_are(cache.ledger.selected_nodes(pool.membership))
        for name, pool in inventory.pools.items()
    }
    pools = dict(sorted((pools | stated).items()))
    scaled = asyncio.run(_scaled_outside(cache, in_files, context))
    written = {
        each.key: as_applied(each, cache.resources.get(each.key), keeps_replicas=each.key in scaled)
        for each in in_files
    }
    bystanders = _bystanders(inventory, cache, for_everyone=for_everyone)
    knows_accounts = cache.mirrors[kinds.SERVICE_ACCOUNT].loaded.is_set()
    assumptions += [] if knows_accounts else assumed_accounts(written.values())

    view, snapshots = replace(cache.view(time.time()), pools=list(pools.values())), []
    for resource in (*bystanders, *written.values()):
        live = cache.snapshot(resource, policy, time.time())
        profiles = {each.name: each for each in (*live.profiles, *inventory.profiles_in(resource.namespace))}
        accounts = live.allowed_accounts | {
            name
            for name in service_accounts(resource.spec)
            if not knows_accounts or (resource.namespace, name) in inventory.allowed_accounts
        }
        applied = replace(live, profiles=list(profiles.values()), allowed_accounts=accounts)
        snapshots.append(with_model(with_priority(applied, inventory), config_maps))
    after = forecast(snapshots, view, PaperCluster(), waits=False, explained=explained)
    check_specs(inventory, after.outcomes)
    is_short = any(after.outcomes[key].state.notice.reason in SHORT_OF_ROOM for key in written)
    if is_short and not for_everyone and cache.resources.keys() - after.outcomes.keys():
        # Others may have to move or stop for it.
        return plan_against_cluster(inventory, policy, context, explained, reading, for_everyone=True)
    planned = {
        key: Planned(
            each.resource, after.outcomes[key], change_of(each, after.outcomes[key], after.at_rest[key])
        )
        for each in snapshots
        for key in [each.resource.key]
    }
    affected = [planned[each.key] for each in bystanders if _is_affected(planned[each.key])]
    holdings = holdings_of(cache.resources.values())
    at_rest = without_emptied_nodes(view.ledger, after.view), holdings
    return Plans(
        [*(planned[key] for key in written), *affected],
        assumptions,
        costs_of(view, snapshots, after.outcomes, inventory.pools, at_rest=at_rest),
        bill_of(cache.view(time.time()), holdings),
    )


def cluster_planner(
    inventory: Inventory, policy: Policy, context: str | None
) -> Callable[[Inventory], Plans]:
    """For many what-ifs, with any pools, on one reading of the cluster. They keep their decisions."""
    inventory.require_resources()
    in_files = [each for each, _ in inventory.resources.values()]
    reading = asyncio.run(read_cluster(inventory, in_files, context, for_everyone=True))
    return lambda files: plan_against_cluster(files, policy, context, files.resources, reading)


async def read_cluster(
    inventory: Inventory, to_plan: Sequence[Resource], context: str | None, *, for_everyone: bool = False
) -> Reading:
    """The cluster as the operator would see it, the models' ConfigMaps, and what had to be assumed."""
    assumptions = []
    async with Client(context) as client:
        cache = Cache(client)
        for kind in (*_NEEDED, *_HELPFUL):
            try:
                await cache.mirrors[kind].relist()
            except ApiError as error:
                if error.status == 404:
                    assumptions.append(
                        f"The cluster has no {kind.name} CRD: planning as if it were installed."
                    )
                elif error.status == 403 and kind in _HELPFUL:
                    assumptions.append(f"You may not list {kind.plural}, so the plan ignores them.")
                else:
                    needed = ", ".join(each.plural for each in _NEEDED)
                    fix = f"--cluster needs to list {needed} in all namespaces"
                    message = f"cannot read the cluster: {error}: {fix}"
                    if error.status == 403:
                        raise ForbiddenError(message, kind.plural) from None
                    raise PlimsollError(message) from None
        inventory.enter_rules(cache.ledger.admission)
        cache.restore_bookings()
        resources = [*to_plan, *_bystanders(inventory, cache, for_everyone=for_everyone)]
        config_maps = dict(inventory.config_maps)
        for key in {key for each in resources if (key := config_map_key(each))} - config_maps.keys():
            try:
                if body := await client.get(kinds.CONFIG_MAP.path(*key)):
                    config_maps[key] = body.get("data") or {}
            except ApiError as error:
                assumptions.append(f"The ConfigMap {'/'.join(key)} could not be read: {error}")
    return cache, config_maps, assumptions


def _bystanders(inventory: Inventory, cache: Cache, *, for_everyone: bool = False) -> list[Resource]:
    """Resources that are not in the files, but use a pool, profile, quota or ConfigMap that is."""
    others = (each for key, each in sorted(cache.resources.items()) if key not in inventory.resources)
    return [
        each
        for each in others
        if each.is_valid
        and not each.deleting
        and (
            for_everyone
            or inventory.pools
            or inventory.profiles_in(each.namespace)
            or inventory.has_rules_for(each.namespace)
            or config_map_key(each) in inventory.config_maps
        )
    ]


async def _scaled_outside(cache: Cache, written: Sequence[Resource], context: str | None) -> set[Key]:
    """Resources whose file states no replica count, and whose live count would stay."""
    live = (cache.resources.get(each.key) for each in written if each.spec.replicas is None)
    keys = [each.key for each in live if each and each.is_valid and each.spec.replicas is not None]
    if not keys:
        return set()
    async with Client(context) as client:  # the cache keeps no record of who set a field
        try:
            stored = {key: await client.get(kinds.INFERENCE_DEPLOYMENT.path(*key)) for key in keys}
        except ApiError:
            return set(keys)
    return {key for key, body in stored.items() if body and replicas_outlive_an_apply(body)}


def _is_affected(planned: Planned) -> bool:
    change = planned.change
    assert change
    if change.action == "Blocked":  # only news if it was not stalled before
        return not planned.resource.condition("Stalled")
    return change.action != "Unchanged" or change.cost_per_month_before != change.cost_per_month_after
