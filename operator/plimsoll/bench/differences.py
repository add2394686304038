"""How two runs differ, other than in their figures. No I/O."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from plimsoll.bench.result import RequestKind, Targets
from plimsoll.bench.stored import NOTABLE_ERROR_SHARE, Measurement, Run
from plimsoll.bench.vllm_result import SEEDED_PROMPTS

IN_STEP = (
    "those of one length then stay in step, with a longer TTFT and a shorter TPOT than steady traffic has"
)

_LENGTH_SHARE = 0.1
_SAMPLED_LENGTH_SHARE = 0.25  # two draws from one mix of lengths differ by chance
_ROUND_TRIP_MS, _ROUND_TRIP_SHARE = 5.0, 0.25
_FEW_REQUESTS = 20


def unlike(a: Run, b: Run, pairs: Sequence[tuple[Measurement, Measurement]]) -> list[str]:
    """The differences that leave a comparison without meaning."""
    found = []
    if a.model.lower() != b.model.lower():
        found.append(f"the models differ: {a.model} and {b.model}")
    if a.mix and b.mix and _shares(a.mix) != _shares(b.mix):
        found.append(f"the request lengths differ: {mix_words(a.mix)} against {mix_words(b.mix)}")
    else:
        is_drawn = bool(a.mix and b.mix) and (len(a.mix) > 1 or a.mix[0].spread_percent > 0)
        found += _lengths(pairs, _SAMPLED_LENGTH_SHARE if is_drawn else _LENGTH_SHARE)
    return found


def _shares(mix: Sequence[RequestKind]) -> list[tuple[float, ...]]:
    total = sum(each.weight for each in mix)
    return sorted(
        (
            e.input_tokens,
            e.output_tokens,
            e.spread_percent,
            e.shared_prefix_percent,
            round(e.weight / total, 3),
        )
        for e in mix
    )


def mix_words(mix: Sequence[RequestKind]) -> str:
    """Such as `90% 1000 in 250 out ±50%, 10% 7000 in 500 out`."""
    total = sum(each.weight for each in mix)
    return ", ".join(
        f"{each.weight / total:.0%} " * (len(mix) > 1)
        + f"{each.input_tokens} in {each.output_tokens} out"
        + f" ±{each.spread_percent}%" * bool(each.spread_percent)
        + f" ({each.shared_prefix_percent}% shared)" * bool(each.shared_prefix_percent)
        for each in mix
    )


def _lengths(pairs: Sequence[tuple[Measurement, Measurement]], tolerance: float) -> Iterator[str]:
    for kind in ("input", "output"):
        means = ([getattr(each, f"mean_{kind}_tokens") for each in pair] for pair in pairs)
        apart = (both for both in means if all(both) and max(both) > (1 + tolerance) * min(both))
        if both := next(apart, None):
            yield f"the mean {kind} lengths differ: {both[0]:,.0f} and {both[1]:,.0f} tokens"


def slo_words(slo: Targets | None) -> str:
    """Such as `P95 TTFT 500 ms, TPOT 40 ms`."""
    targets = {"TTFT": slo.ttft_ms, "TPOT": slo.tpot_ms, "latency": slo.latency_ms} if slo else {}
    named = ", ".join(f"{name} {value:,g} ms" for name, value in targets.items() if value is not None)
    return f"P{slo.percentile} {named}" if slo and named else "none"


def cautions(a: Run, b: Run, pairs: Sequence[tuple[Measurement, Measurement]]) -> list[str]:
    """What else to know before believing the figures."""
    found = list(_starts(a, b, pairs))
    if a.tool == b.tool and slo_words(a.slo) != slo_words(b.slo):
        found.append(f"the SLOs differ: {slo_words(a.slo)} against {slo_words(b.slo)}")
    if a.round_trip_ms is not None and b.round_trip_ms is not None:
        trips = a.round_trip_ms, b.round_trip_ms
        if max(trips) - min(trips) > max(_ROUND_TRIP_MS, _ROUND_TRIP_SHARE * fmean(trips)):
            found.append(
                f"the round trips differ, {trips[0]:.1f} and {trips[1]:.1f} ms: TTFT is shown without"
            )
    gpus = a.environment.gpus, b.environment.gpus
    if all(gpus) and gpus[0] != gpus[1]:
        found.append(
            f"A has {gpus[0]} GPUs and B {gpus[1]}: read the figures per GPU, as --max-regression compares "
            "totals"
        )
    for index, (side, run) in enumerate((("A", a), ("B", b))):
        found += _of_run(side, run)
        found += (each for pair in pairs for each in _of_stage(f"{side} at {pair[index].load}", pair[index]))
    return list(dict.fromkeys(found))


def _starts(a: Run, b: Run, pairs: Sequence[tuple[Measurement, Measurement]]) -> Iterator[str]:
    lead = "the tools differ" if a.tool != b.tool else "the methods differ"
    for pair in pairs:
        if pair[0].steady == pair[1].steady:
            if pair[0].load == pair[1].load and pair[0].staggered != pair[1].staggered:
                yield (
                    f"{'B' if pair[0].staggered else 'A'} is from an earlier release, whose requests could "
                    "stay in step, so --max-regression checks the mean latency instead of TTFT and TPOT: "
                    "measure it again"
                )
            continue
        side, stage = ("B", pair[1]) if pair[0].steady else ("A", pair[0])
        if stage.began_together:
            yield (
                f"{lead}: {side} sent its first requests together; {IN_STEP}. So --max-regression checks "
                "the mean latency instead. To compare them, measure with `plimsoll bench --concurrency "
                f"{stage.concurrency} --requests {stage.requests}`"
            )
        else:
            yield f"{lead}: {side} counts warm-up and drain, so its throughput is lower"


def _of_run(side: str, run: Run) -> Iterator[str]:
    if run.tool == "vllm bench serve":
        yield SEEDED_PROMPTS
    if not run.environment.hardware_verified:
        yield f"the hardware of {side} is unverified"
    if "-MIG-" in (run.environment.gpu or ""):
        yield f"{side} ran on a MIG slice, so its figures per GPU are per slice"
    if run.interrupted:
        yield f"{side} was interrupted"
    if any(each and each.lower_bound for each in (run.saturation, run.highest_within_slo)):
        yield f"the search of {side} ended before the server saturated, so it may carry more"
    if any(stage.decayed for stage in run.stages):
        yield f"{side} slowed down during its soak"


def _of_stage(where: str, stage: Measurement) -> Iterator[str]:
    if stage.failed:
        harm = ", and its latencies leave them out" if stage.error_share > NOTABLE_ERROR_SHARE else ""
        yield f"{where} had errors in {stage.failed:,} of {stage.requests:,} requests{harm}"
    if stage.requests < _FEW_REQUESTS:
        yield f"{where} rests on only {stage.requests} requests"
    if stage.client_limited:
        yield f"{where} was limited by the client, not the server"
    if stage.evidence.other_traffic:
        yield f"{where} shared the server with other traffic"
    if stage.evidence.throttled:
        yield f"{where} ran on a throttled GPU"
