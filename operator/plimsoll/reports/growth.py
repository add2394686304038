"""What `plan --traffic-factor` found, in words."""

from collections.abc import Iterator

from plimsoll.messages.figures import counted, first_names
from plimsoll.preview.growth import Growth, Limit
from plimsoll.preview.reserving import Reservation
from plimsoll.reports.bill import bill_words
from plimsoll.reports.model import Fact, problem

_MOST_NAMES = 5


def growth_title(growth: Growth) -> str:
    return f"At {growth.factor:g} times the traffic"


def growth_facts(growth: Growth) -> Iterator[Fact]:
    """What runs out, in order, and then what to do."""
    for index, limit in enumerate(growth.runs_out):
        when = (
            "already" if limit.already else f"at about {limit.factor:.{2 if limit.factor < 10 else 3}g} times"
        )
        yield Fact("Then" if index else "Runs out", f"{when}, {_limit_words(limit)}")
    if not growth.runs_out:
        yield Fact("Runs out", "nothing")
    for each in growth.reserve:
        yield Fact("Reserve", _reservation_words(each))
    if not growth.reserve:
        yield Fact("Reserve", "no more nodes")
    for cap in growth.raise_max_replicas:
        yield Fact("Raise", f"scaling.maxReplicas of {cap.namespace}/{cap.name} to {cap.max_replicas:,}")
    if growth.reserve or growth.raise_max_replicas:
        fits = "" if growth.still_short else "everything fits, and "
        yield Fact("With that", f"{fits}the bill is {bill_words(growth.bill_after.total)}")
    if growth.still_short:
        names = first_names(growth.still_short, _MOST_NAMES)
        yield problem(f"reserving nodes does not make {names} fit: see the reasons in the plans")


def _limit_words(limit: Limit) -> str:
    pools, names = (first_names(each, _MOST_NAMES) for each in (limit.pools, limit.deployments))
    if limit.what == "Reservation":
        return f"the reserved nodes of {pools}"
    if limit.what == "MaxReplicas":
        return f"scaling.maxReplicas of {names}"
    if limit.what == "GPUCeiling":
        return f"the GPU ceiling of {names}"
    return f"room for {names}" + f" in {pools}" * bool(pools) + f" ({', '.join(limit.reasons)})"


def _reservation_words(each: Reservation) -> str:
    nodes = counted(each.more_nodes, "node" if each.more_nodes == each.reserved_nodes else "more node")
    fields = "reservedNodes and maxNodes" if each.max_nodes else "reservedNodes"
    return f"{nodes} of {each.pool}: set its GPUPool's {fields} to {each.reserved_nodes:,}"
