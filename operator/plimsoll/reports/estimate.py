"""The report of `plimsoll estimate`."""

from collections.abc import Iterator

from plimsoll.estimate.what_if import Answer
from plimsoll.explanation.model import ImageLoad
from plimsoll.messages.figures import LIMIT_NAMES, counted, duration, time_range_words
from plimsoll.reports.images import images_fact
from plimsoll.reports.model import (
    Block,
    Column,
    Fact,
    Facts,
    Gap,
    Note,
    Report,
    Row,
    Strong,
    Table,
    problem,
    warning,
)

_BOTTLENECKS = {
    "memory_bandwidth": "memory bandwidth",
    "compute": "compute",
    "interconnect": "interconnect",
    "kv_cache": "KV cache",
    "software": "vLLM's CPU work",
}


def estimate_report(found: Answer) -> Report:
    """The replica and its memory, a table of speeds, then how far to trust them."""
    gpus = found["tensorParallel"] * found["pipelineParallel"]
    nodes = f" in {found['nodes']} nodes" if found["nodes"] > 1 else ""
    title = f"{found['model']} on {counted(gpus, found['gpu'] + ' GPU')}{nodes}"
    speeds: list[Block] = [Gap(), _speeds(found), Gap()] if found["predicted"] else []
    blocks = [Note(Strong(title)), Facts(list(_facts(found))), *speeds, Facts(list(_trust(found)))]
    return Report("estimate", "Estimate", blocks, found, payload_is_ascii=True)


def _load(holder: Answer) -> str:
    if "concurrency" in holder:
        return counted(round(holder["concurrency"]), "concurrent request")
    return f"{holder['requestsPerSecond']:,.4g} requests/s"


def _facts(found: Answer) -> Iterator[Fact]:
    stages = f", PP {found['pipelineParallel']}" if found["pipelineParallel"] > 1 else ""
    precision = f"{found['weights']} weights, {found['kvCache']} KV cache"
    engine = f"context {found['maxContext']:,}, vLLM {found['vllmVersion']}"
    yield Fact("Layout", f"TP {found['tensorParallel']}{stages}, {precision}, {engine}")
    if memory := found["memory"]:
        parts = f"weights {memory['weightsGiB']:.1f}, overhead {memory['overheadGiB']:.1f}"
        cache = f"KV cache {memory['kvCacheGiB']:.1f} ({memory['kvCacheTokens']:,} tokens)"
        yield Fact(
            "Memory", f"{memory['budgetGiB']:.1f} of {memory['totalGiB']:.1f} GiB a GPU: {parts}, {cache}"
        )
    if found["problem"]:
        yield problem(f"it would not start: {found['problem']}")
    if most := found["capacity"]:
        traffic, limit = found["traffic"], LIMIT_NAMES[most["limitedBy"]]
        answers = f" and {traffic['outputTokens']:,} out" if traffic["outputTokens"] else ""
        yield Fact("Traffic", f"{_load(traffic)} of {traffic['inputTokens']:,} tokens in{answers}")
        if "images" in traffic:
            yield images_fact(ImageLoad.model_validate(traffic["images"]))
        if _carries_any(most):
            if_slow = _load(most["ifSlow"]) if _carries_any(most["ifSlow"]) else "none"
            less = f"; {if_slow} at the slow end of the range" * (if_slow != _load(most))
            yield Fact("Capacity", f"{_load(most)}, limited by {limit}{less}")
        else:
            yield Fact("Capacity", f"none: even a single request misses {limit}")
        if found["predicted"]["saturated"]:
            yield warning(
                "the queue grows without end at this rate; its times are those of the first 10 minutes",
            )
        elif not most["coversLoad"]:
            yield warning("this load is above the replica's capacity")
    for each in found["warnings"]:
        yield warning(each)


def _carries_any(most: Answer) -> bool:
    return bool(most.get("concurrency") or most.get("requestsPerSecond"))


def _speeds(found: Answer) -> Table:
    predictions = (found["predicted"], found["capacity"]["predicted"])
    titles = ("At this load", "At capacity" if _carries_any(found["capacity"]) else "A single request")
    generates = bool(found["traffic"]["outputTokens"])
    at_load, at_most = (_figures(each, generates) for each in predictions)
    rows = [Row([label, one, other]) for (label, one), (_, other) in zip(at_load, at_most, strict=True)]
    return Table([Column(""), *(Column(each, "figure") for each in titles)], rows, gap=4)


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


def _trust(found: Answer) -> Iterator[Fact]:
    confidence = found["confidence"]
    label = "Trust"
    if predicted := found["predicted"]:
        names = {"ttftMs": "TTFT", "tpotMs": "TPOT", "latencyMs": "latency"}
        ranges = ", ".join(
            f"{name} {time_range_words(predicted['low'][key], predicted['high'][key])}"
            for key, name in names.items()
            if found["traffic"]["outputTokens"] or key == "latencyMs"
        )
        yield Fact("Range", f"P{predicted['percentile']} {ranges} at this load")
        unlike = "; ".join(confidence["speedExtrapolations"])
        basis = f"extrapolated ({unlike})" if unlike else "like measured runs"
        errors = f"{confidence['typicalErrorPercent']}%, and within {confidence['p90ErrorPercent']}%"
        record = (
            f"{'The nearest' if unlike else 'Such'} runs were typically within {errors} nine times in ten"
        )
        yield Fact(label, f"Speed is {basis}. {record}{'; this case may be further off' if unlike else ''}.")
        label = ""
    if memory := found["memory"]:
        unlike = "; ".join(confidence["memoryExtrapolations"])
        basis = f"extrapolated ({unlike})" if unlike else "like measured start-ups"
        yield Fact(label, f"Memory is {basis}. The KV cache may be {memory['uncertaintyGiB']:.1f} GiB off.")
