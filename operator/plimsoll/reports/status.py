"""The report of `plimsoll status`."""

from collections.abc import Iterator, Sequence

from plimsoll.messages import sleep
from plimsoll.messages.figures import HOURS_PER_MONTH, counted, first_names
from plimsoll.messages.schedule import floor_words
from plimsoll.reports.bill import bill_table, bill_words
from plimsoll.reports.model import Block, Column, Fact, Gap, Note, Report, Row, Strong, Table, Tone
from plimsoll.status.model import Attention, DeploymentSummary, FleetStatus, PoolSummary

_MOST_NAMES = 5
_STATE_TONES: dict[str, Tone] = {"Stalled": "bad", "Pending": "doubt", "Unknown": "doubt"}
_SEVERITY_TONES: dict[str, Tone] = {"Problem": "bad", "Warning": "doubt"}
_BOTTLENECKS = {"kv_cache": "KV cache", "memory_bandwidth": "bandwidth", "max_num_seqs": "batch size"}
_POOL_COLUMNS = (
    Column("POOL"),
    Column("GPU", may_cut=True),
    *(Column(title, "figure") for title in ("NODES", "RESERVED", "FREE", "TOTAL", "WANTED", "$/GPU-HOUR")),
)
_DEPLOYMENT_COLUMNS = (
    Column("DEPLOYMENT"),
    Column("MODEL", may_cut=True),
    Column("POOL", may_cut=True),
    Column("LAYOUT"),
    Column("READY", "figure"),
    Column("$/MONTH", "figure"),
    Column("HEADROOM", may_cut=True),
    Column("STATE"),
)


def status_report(fleet: FleetStatus) -> Report:
    """Pools, deployments, totals, then what needs attention."""
    blocks: list[Block] = []
    if fleet.pools:
        blocks += [
            Table(_POOL_COLUMNS, [Row(row) for pool in fleet.pools for row in _pool_rows(pool)]),
            Gap(),
        ]
    if fleet.deployments:
        blocks += [Table(_DEPLOYMENT_COLUMNS, list(_deployment_rows(fleet.deployments))), Gap()]
    blocks.append(Note(Strong(_totals(fleet)) if fleet.deployments else _totals(fleet)))
    if fleet.bill.lines and fleet.bill.total.overflow_per_month is not None:
        blocks.append(Note(Strong(_bill(fleet))))
    blocks += map(Note, _notes(fleet))
    if fleet.deployments and not fleet.attention:
        blocks.append(Note("Nothing needs attention."))
    findings = list(_findings(fleet.attention))
    return Report("status", "The fleet", blocks, fleet.to_object(), findings=findings, payload_is_ascii=True)


def bill_report(fleet: FleetStatus) -> Report:
    """For `--by`. Its JSON is the whole status."""
    blocks: list[Block] = [bill_table(fleet.bill, in_capitals=True), Gap()] if fleet.bill.lines else []
    blocks += [Note(Strong(_bill(fleet))), *map(Note, _notes(fleet))]
    findings = list(_findings([each for each in fleet.attention if each.kind == "Operator"]))
    return Report("status", "The bill", blocks, fleet.to_object(), findings=findings, payload_is_ascii=True)


def _bill(fleet: FleetStatus) -> str:
    total, mark = fleet.bill.total, "~" * _has_placeholders(fleet)
    if fleet.namespace is None:
        return f"The bill is {mark}{bill_words(total)}."
    words = f"The part of the bill for {fleet.namespace} is {mark}${total.cost_per_month:,.0f} a month"
    if total.used_per_month:
        words += (
            f": ${total.used_per_month:,.0f} on reserved nodes and ${total.overflow_per_month:,.0f} overflow"
        )
    return f"{words}. Idle GPUs are not charged to any namespace."


def _has_placeholders(fleet: FleetStatus) -> bool:
    return fleet.totals.reference_prices or any(pool.reference_prices for pool in fleet.pools)


def _pool_rows(pool: PoolSummary) -> Iterator[Sequence[str]]:
    price = "-" if pool.price_per_gpu_hour is None else f"{pool.price_per_gpu_hour:,.2f}"
    price = "~" * pool.reference_prices + price
    gpu = (pool.gpu or "-") + " spot" * pool.spot
    reserved = f"{pool.reserved_nodes:,}" if pool.reserved_nodes else "-"
    if not (counts := pool.counts):
        yield pool.name, gpu, "-", reserved, "-", "-", "-", price
        return
    nodes = f"{counts.nodes:,}" + (f" of {pool.max_nodes:,}" if pool.max_nodes else "")
    gpus = (f"{each:,}" for each in (counts.free_gpus, counts.total_gpus, counts.wanted_gpus))
    yield pool.name, gpu, nodes, reserved, *gpus, price
    for each in counts.slices or ():
        yield "", f"  MIG {each.profile}", "", "", f"{each.free:,}", f"{each.total:,}", f"{each.wanted:,}", ""


def _deployment_rows(deployments: Sequence[DeploymentSummary]) -> Iterator[Row]:
    namespace = None
    for each in deployments:
        if each.namespace != namespace:
            namespace = each.namespace
            yield Row([f"{namespace}/"])
        bottleneck = _BOTTLENECKS.get(each.bottleneck or "", each.bottleneck or "")
        cells = (
            f"  {each.name}",
            each.model.rpartition("/")[2],
            counted(len({group.pool for group in each.groups}), "pool") if each.groups else each.pool or "-",
            "" if each.groups else each.layout or "-",
            f"{each.ready_replicas}/{'-' if each.planned_replicas is None else each.planned_replicas}",
            "-"
            if each.cost_per_month is None
            else f"{'~' * each.reference_prices}{each.cost_per_month:,.0f}",
            "-"
            if each.headroom_percent is None
            else f"{each.headroom_percent}%" + f" ({bottleneck})" * bool(bottleneck),
            "Asleep" if each.reason == "Asleep" else each.state,
        )
        yield Row(cells, _STATE_TONES.get(each.state))
        for remark, groups in (("", each.groups), ("moving from", each.outgoing)):
            for group in groups or ():
                cost = f"{'~' * each.reference_prices}{group.cost_per_month:,.0f}"
                yield Row(("", remark, group.pool, group.layout, str(group.replicas), cost, "", ""), "aside")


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
    if _has_placeholders(fleet):
        yield "~ marks placeholder prices: state yours in a GPUPool's pricePerGPUHour."
    for each in fleet.deployments:
        if each.schedule:
            yield f"The schedule of {each.namespace}/{each.name} asks for {floor_words(each.schedule)}."
    if sleepers := [each for each in fleet.deployments if each.cost_per_month_asleep]:
        awake = sum(each.cost_per_month_awake or 0 for each in sleepers) / HOURS_PER_MONTH
        asleep = sum(each.cost_per_month_asleep or 0 for each in sleepers) / HOURS_PER_MONTH
        now = sum(each.sleep is not None and each.sleep.phase == "Asleep" for each in sleepers)
        yield f"Asleep: {now:,} of {len(sleepers):,} that can sleep. In total: {sleep.costs(awake, asleep)}."
    yield from fleet.notes


def _findings(attention: Sequence[Attention]) -> Iterator[Fact]:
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
        yield Fact(severity, heading, _SEVERITY_TONES.get(severity))
        yield Fact("", message)
