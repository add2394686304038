"""Counts, sizes, times, money and loads, as every message and report writes them."""

from collections.abc import Sequence

from plimsoll.api.status import ReplicaLayout
from plimsoll.api.units import SECONDS_PER_DAY, significant
from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.sizing.traffic import Load

HOURS_PER_MONTH = 730
NO_FIGURE = "-"
TARGET_NAMES = {"ttft": "TTFT", "tpot": "TPOT", "latency": "latency"}
LIMIT_NAMES = {
    "kv_cache": "the KV cache",
    "max_num_seqs": "--max-num-seqs",
    "saturation": "throughput",
    **{field: f"the {name} target" for field, name in TARGET_NAMES.items()},
}


def counted(count: int, noun: str) -> str:
    """`1 node`, `2 nodes`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def gib(size_bytes: float) -> str:
    """`4.2 GiB`, `135 GiB`."""
    size = size_bytes / GIB
    return f"{size:,.0f} GiB" if size >= 100 else f"{size:.1f} GiB"


def duration(seconds: float) -> str:
    """`7.5 ms`, `420 ms`, `12 s`."""
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{1 if seconds < 100 else 0}f} s"


def per_hour(cost: float) -> str:
    """`$2.50/h`."""
    return f"${cost:,.2f}/h"


def split_words(
    tensor_parallel: int, pipeline_parallel: int, expert_parallel: bool, nodes: int, data_parallel: int
) -> str:
    """`TP 4`, `TP 1 × DP 8 with EP`, `TP 8 × PP 2 on 2 nodes`."""
    stages = f" × PP {pipeline_parallel}" * (pipeline_parallel > 1) + f" × DP {data_parallel}" * (
        data_parallel > 1
    )
    return f"TP {tensor_parallel}{stages}{' with EP' * expert_parallel}{f' on {nodes} nodes' * (nodes > 1)}"


def split_name(
    tensor_parallel: int, pipeline_parallel: int, expert_parallel: bool, data_parallel: int
) -> str:
    """For tables: `TP4`, `PP2×TP8+EP`, `DP8×TP1+EP`."""
    return (
        f"DP{data_parallel}×" * (data_parallel > 1)
        + f"PP{pipeline_parallel}×" * (pipeline_parallel > 1)
        + f"TP{tensor_parallel}"
        + "+EP" * expert_parallel
    )


def plan_split_words(plan: ReplicaLayout) -> str:
    """The same for a plan, or `MIG 1g.10gb`."""
    if plan.mig_profile:
        return f"MIG {plan.mig_profile}"
    return split_words(
        plan.tensor_parallel,
        plan.pipeline_parallel,
        plan.expert_parallel,
        plan.nodes_per_replica,
        plan.data_parallel,
    )


def load_words(load: Load) -> str:
    """`32 concurrent requests`, `1.5 requests/s`, `400 requests a day`."""
    if load.kind == "concurrency":
        return counted(round(load.amount), "concurrent request")
    if load.amount >= 0.01:
        rate = figure_words(load.amount)
        return f"{rate} request{'' if rate == '1' else 's'}/s"
    daily = load.amount * SECONDS_PER_DAY
    return f"{counted(round(daily), 'request')} a day" if daily >= 1 else "under 1 request a day"


def dollars(amount: float) -> str:
    """`$1,825`, `$0.42`."""
    return f"${amount:,.{0 if amount >= 10 else 2}f}"


def signed_dollars(amount: float) -> str:
    """`+$1,533`."""
    return f"{'+' if amount > 0 else '-'}${abs(amount):,.0f}"


def figure_words(value: float | None) -> str:
    """`2,617`, `24.5`, or a dash."""
    if value is None:
        return NO_FIGURE
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def time_words(milliseconds: float | None) -> str:
    """`420 ms`, or a dash."""
    return duration(milliseconds / 1000) if milliseconds else NO_FIGURE


def time_range_words(low_milliseconds: float, high_milliseconds: float) -> str:
    """`18 to 25 ms`, `850 ms to 1.2 s`."""
    low, high = duration(low_milliseconds / 1000), duration(high_milliseconds / 1000)
    return f"{low.removesuffix(' ' + high.rpartition(' ')[2])} to {high}"


def tokens_words(count: float) -> str:
    """`27.5M`, `1.2B`, `850`."""
    count = significant(count, 3)
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if count >= size:
            return f"{count / size:,.12g}{suffix}"
    return f"{count:,.0f}"


def first_names(names: Sequence[str], most: int) -> str:
    """`a, b and 3 more`."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
