"""The fleet, for the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console

from plimsoll.messages.figures import counted, first_names
from plimsoll.reports.terminal import Column, new_console, print_facts, print_row, print_table
from plimsoll.status.model import Attention, DeploymentSummary, FleetStatus, PoolSummary

_MOST_NAMES = 5
_STATE_STYLES = {"Stalled": "red", "Pending": "yellow", "Unknown": "yellow"}
_BOTTLENECKS = {"kv_cache": "KV cache", "memory_bandwidth": "bandwidth", "max_num_seqs": "batch size"}
_POOL_COLUMNS = (
    Column("POOL"),
    Column("GPU", may_cut=True),
    *(Column(title, right=True) for title in ("NODES", "FREE", "TOTAL", "WANTED", "$/GPU-HOUR")),
)
_DEPLOYMENT_COLUMNS = (
    Column("DEPLOYMENT"),
    Column("MODEL", may_cut=True),
    Column("POOL", may_cut=True),
    Column("LAYOUT"),
    Column("READY", right=True),
    Column("$/MONTH", right=True),
    Column("HEADROOM", may_cut=True),
    Column("STATE"),
)


def print_fleet(fleet: FleetStatus) -> None:
    """Pools, deployments, totals, then what needs attention."""
    console = new_console()
    if fleet.pools:
        print_table(console, _POOL_COLUMNS, [(row, "") for pool in fleet.pools for row in _pool_rows(pool)])
        console.print()
    if fleet.deployments:
        print_table(console, _DEPLOYMENT_COLUMNS, list(_deployment_rows(fleet.deployments)))
        console.print()
    print_row(console, "", _totals(fleet), "bold" if fleet.deployments else "")
    for note in _notes(fleet):
        print_row(console, "", note)
    if fleet.attention:
        console.print()
        _print_attention(console, fleet.attention)
    elif fleet.deployments:
        print_row(console, "", "Nothing needs attention.")


def _pool_rows(pool: PoolSummary) -> Iterator[Sequence[str]]:
    price = "-" if pool.price_per_gpu_hour is None else f"{pool.price_per_gpu_hour:,.2f}"
    price = "~" * pool.reference_prices + price
    gpu = (pool.gpu or "-") + " spot" * pool.spot
    if not (counts := pool.counts):
        yield pool.name, gpu, "-", "-", "-", "-", price
        return
    nodes = f"{counts.nodes:,}" + (f" of {pool.max_nodes:,}" if pool.max_nodes else "")
    gpus = (f"{each:,}" for each in (counts.free_gpus, counts.total_gpus, counts.wanted_gpus))
    yield pool.name, gpu, nodes, *gpus, price
    for each in counts.slices or ():
        yield "", f"  MIG {each.profile}", "", f"{each.free:,}", f"{each.total:,}", f"{each.wanted:,}", ""


def _deployment_rows(deployments: Sequence[DeploymentSummary]) -> Iterator[tuple[Sequence[str], str]]:
    namespace = None
    for each in deployments:
        if each.namespace != namespace:
            namespace = each.namespace
            yield (f"{namespace}/",), "bold"
        bottleneck = _BOTTLENECKS.get(each.bottleneck or "", each.bottleneck or "")
        cells = (
            f"  {each.name}",
            each.model.rpartition("/")[2],
            each.pool or "-",
            each.layout or "-",
            f"{each.ready_replicas}/{'-' if each.planned_replicas is None else each.planned_replicas}",
            "-"
            if each.cost_per_month is None
            else f"{'~' * each.reference_prices}{each.cost_per_month:,.0f}",
            "-"
            if each.headroom_percent is None
            else f"{each.headroom_percent}%" + f" ({bottleneck})" * bool(bottleneck),
            each.state,
        )
        yield cells, _STATE_STYLES.get(each.state, "")


def _totals(fleet: FleetStatus) -> str:
    totals, where = fleet.totals, f" in {fleet.namespace}" if fleet.namespace else ""
    if not totals.deployments:
        return f"No InferenceDeployments{where}: `plimsoll init MODEL` writes one."
    return (
        f"{counted(totals.deployments, 'deployment')}{where}, {totals.ready_deployments:,} ready: "
        f"{'~' * totals.reference_prices}${totals.cost_per_month:,.0f} a month for the planned replicas."
    )


def _notes(fleet: FleetStatus) -> Iterator[str]:
    if any(pool.source == "NodeLabels" for pool in fleet.pools):
        yield "There is no GPUPool, so the nodes form pools by their labels."
    if fleet.totals.reference_prices or any(pool.reference_prices for pool in fleet.pools):
        yield "~ marks placeholder prices: state yours in a GPUPool's pricePerGPUHour."
    yield from fleet.notes


def _print_attention(console: Console, attention: Sequence[Attention]) -> None:
    """What many have in common is said once."""
    alike: dict[tuple[str, str, str, float | None], list[str]] = {}
    for each in attention:
        name = f"{each.namespace}/{each.name}" if each.namespace else each.name
        names = alike.setdefault((each.severity, each.reason, each.message, each.saving_per_month), [])
        names.append(f"pool {name}" if each.kind == "GPUPool" else name)
    for (severity, reason, message, saving), names in alike.items():
        heading = f"{first_names(names, _MOST_NAMES)}: {reason}"
        if saving:
            verb, each_one = "saves" if saving > 0 else "adds", " each" * (len(names) > 1)
            heading += f", {verb} ${abs(saving):,.0f} a month{each_one}"
        print_facts(console, [(severity, heading), ("", message)])
