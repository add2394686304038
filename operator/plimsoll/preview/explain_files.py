"""Explains resources in files. All are planned, as they compete for GPUs; those asked for are explained."""

from collections.abc import Sequence
from difflib import get_close_matches

from plimsoll.errors import PlimsollError
from plimsoll.explanation.assemble import Market, explain_outcome
from plimsoll.explanation.model import Explanations
from plimsoll.manifests.inventory import Inventory
from plimsoll.messages.figures import first_names
from plimsoll.preview.files import plan_offline
from plimsoll.rollout.policy import Policy

_MOST_NAMES = 30


def unknown_name(name: str, where: str, names: Sequence[str]) -> PlimsollError:
    """Lists the names there are, the likeliest first."""
    missing = f"there is no InferenceDeployment {name!r} in {where}"
    if not names:
        return PlimsollError(f"{missing}, nor any other: check -n, --context and -f")
    listed = list(dict.fromkeys((*get_close_matches(name, names), *sorted(names))))
    return PlimsollError(f"{missing}: name one of {first_names(listed, _MOST_NAMES)}")


def explain_files(
    inventory: Inventory,
    policy: Policy,
    name: str | None,
    namespace: str | None,
    *,
    cluster: bool,
    context: str | None,
    market: Market,
) -> Explanations:
    """A name that several namespaces have means the one in `namespace`, or else all of them."""
    wanted = [key for key in inventory.resources if name in (None, key[1])]
    if name and (namespace, name) in wanted:
        wanted = [key for key in wanted if key[0] == namespace]
    inventory.require_resources()
    if name and not wanted:
        raise unknown_name(name, "the files given", [key[1] for key in inventory.resources])
    if cluster:
        from plimsoll.preview.cluster import plan_against_cluster

        plans = plan_against_cluster(inventory, policy, context, wanted)
    else:
        plans = plan_offline(inventory, policy, wanted)
    planned = {each.resource.key: each for each in plans.deployments}
    found = [
        explain_outcome(each.resource, each.outcome, each.change, market)
        for each in map(planned.__getitem__, wanted)
    ]
    return Explanations(deployments=found, assumptions=plans.assumptions)
