"""One estimate, for the terminal."""

from collections.abc import Iterator

from rich.table import Table

from plimsoll.estimate.what_if import Answer
from plimsoll.messages.figures import LIMIT_NAMES, counted, duration
from plimsoll.reports.terminal import new_console, print_facts, print_row

_BOTTLENECKS = {
    "memory_bandwidth": "memory bandwidth",
    "compute": "compute",
    "interconnect": "interconnect",
    "kv_cache": "KV cache",
    "software": "vLLM's CPU work",
}


def print_estimate(found: Answer) -> None:
    """The replica and its memory, a table of speeds, then how far to trust them."""
    console = new_console()
    gpus = found["tensorParallel"] * found["pipelineParallel"]
    nodes = f" in {found['nodes']} nodes" if found["nodes"] > 1 else ""
    print_row(console, "", f"{found['model']} on {counted(gpus, found['gpu'] + ' GPU')}{nodes}", "bold")
    print_facts(console, _facts(found))
    if found["predicted"]:
        console.print()
        console.print(_speeds(found))
        console.print()
    print_facts(console, _trust(found))


def _load(holder: Answer) -> str:
    if "concurrency" in holder:
        return counted(round(holder["concurrency"]), "concurrent request")
    return f"{holder['requestsPerSecond']:,.4g} requests/s"


def _facts(found: Answer) -> Iterator[tuple[str, str]]:
    stages = f", PP {found['pipelineParallel']}" if found["pipelineParallel"] > 1 else ""
    precision = f"{found['weights']} weights, {found['kvCache']} KV cache"
    engine = f"context {found['maxContext']:,}, vLLM {found['vllmVersion']}"
    yield "Layout", f"TP {found['tensorParallel']}{stages}, {precision}, {engine}"
    if memory := found["memory"]:
        parts = f"weights {memory['weightsGiB']:.1f}, overhead {memory['overheadGiB']:.1f}"
        cache = f"KV cache {memory['kvCacheGiB']:.1f} ({memory['kvCacheTokens']:,} tokens)"
        yield "Memory", f"{memory['budgetGiB']:.1f} of {memory['totalGiB']:.1f} GiB a GPU: {parts}, {cache}"
    if found["problem"]:
        yield "Problem", f"it would not start: {found['problem']}"
    if most := found["capacity"]:
        traffic, limit = found["traffic"], LIMIT_NAMES[most["limitedBy"]]
        answers = f" and {traffic['outputTokens']:,} out" if traffic["outputTokens"] else ""
        yield "Traffic", f"{_load(traffic)} of {traffic['inputTokens']:,} tokens in{answers}"
        if _carries_any(most):
            yield "Capacity", f"{_load(most)}, limited by {limit}"
        else:
            yield "Capacity", f"none: even a lone request misses {limit}"
        if found["predicted"]["saturated"]:
            yield (
                "Warning",
                "the queue grows without end at this rate; its times are those of the first 10 minutes",
            )
        elif not most["coversLoad"]:
            yield "Warning", "this load is above the replica's capacity"
    for warning in found["warnings"]:
        yield "Warning", warning


def _carries_any(most: Answer) -> bool:
    return bool(most.get("concurrency") or most.get("requestsPerSecond"))


def _speeds(found: Answer) -> Table:
    predictions = (found["predicted"], found["capacity"]["predicted"])
    table = Table(box=None, padding=(0, 2), pad_edge=False, header_style="bold")
    table.add_column(style="dim")
    table.add_column("At this load", justify="right")
    table.add_column("At capacity" if _carries_any(found["capacity"]) else "A lone request", justify="right")
    generates = bool(found["traffic"]["outputTokens"])
    for cells in zip(*(_figures(each, generates) for each in predictions), strict=True):
        table.add_row(cells[0][0], *(text for _, text in cells))
    return table


def _figures(predicted: Answer, generates: bool) -> Iterator[tuple[str, str]]:
    yield "Requests/s", f"{predicted['requestsPerSecond']:,.2f}"
    yield "Input tokens/s", f"{predicted['inputTokensPerSecond']:,.0f}"
    if generates:
        yield "Output tokens/s", f"{predicted['outputTokensPerSecond']:,.0f}"
    for name, label in (("ttft", "TTFT"), ("tpot", "TPOT"), ("latency", "Latency"))[0 if generates else 2 :]:
        mean, tail = (duration(predicted[name + suffix] / 1000) for suffix in ("MeanMs", "Ms"))
        yield f"{label}, mean / P{predicted['percentile']}", f"{mean} / {tail}"
    yield "Running / waiting", f"{predicted['runningRequests']:,.1f} / {predicted['waitingRequests']:,.1f}"
    yield "KV cache used", f"{predicted['kvCacheUsage']:.0%}"
    yield "Bandwidth / compute used", f"{predicted['bandwidthUsage']:.0%} / {predicted['computeUsage']:.0%}"
    yield "Bottleneck", _BOTTLENECKS[predicted["bottleneck"]]


def _trust(found: Answer) -> Iterator[tuple[str, str]]:
    confidence = found["confidence"]
    label = "Trust"
    if found["predicted"]:
        unlike = "; ".join(confidence["speedExtrapolations"])
        basis = f"extrapolated ({unlike})" if unlike else "like measured runs"
        errors = f"{confidence['typicalErrorPercent']}%, and within {confidence['p90ErrorPercent']}%"
        record = (
            f"{'The nearest' if unlike else 'Such'} runs were typically within {errors} nine times in ten"
        )
        yield label, f"Speed is {basis}. {record}{'; this case may be further off' if unlike else ''}."
        label = ""
    if memory := found["memory"]:
        unlike = "; ".join(confidence["memoryExtrapolations"])
        basis = f"extrapolated ({unlike})" if unlike else "like measured start-ups"
        yield label, f"Memory is {basis}. The KV cache may be {memory['uncertaintyGiB']:.1f} GiB off."
