"""Reasons to trust a run less, each with what to do about it. It does no I/O."""

from collections import Counter
from statistics import fmean

from plimsoll.bench.result import Result, Stage
from plimsoll.bench.samples import Recording
from plimsoll.messages.figures import counted

_LENGTH_TOLERANCE = 0.1
_NETWORK_SHARE = 0.25
_FEWEST_IN_THE_TAIL = 5


def recording_doubts(recording: Recording, number: int) -> dict[str, str]:
    """By topic, so that a run says each thing once."""
    doubts: dict[str, str] = {}
    failed, succeeded = recording.failed(), recording.succeeded()
    for each in failed:
        doubts.setdefault(
            f"error {each.error}", f"Requests failed as {each.error}, first in stage {number}: {each.detail}"
        )
    outside = Counter(each.error for each in recording.samples if each.error)
    if outside := outside - Counter(each.error or "" for each in failed):
        kinds = ", ".join(f"{count} {kind}" for kind, count in outside.most_common())
        doubts[f"outside {number}"] = f"Stage {number} also had failures outside its measured time: {kinds}."
    if any(each.output_tokens is None for each in succeeded):
        doubts["usage"] = (
            "The server did not always send `usage`, and tokens are not guessed: token rates, TPOT and cost "
            "are missing where it did not. Have it honour stream_options.include_usage."
        )
    counts = [(each.output_tokens, each.asked_tokens) for each in succeeded if each.output_tokens is not None]
    got, asked = sum(each[0] for each in counts), sum(each[1] for each in counts)
    if abs(got - asked) > _LENGTH_TOLERANCE * asked:
        ignored = "ignore_eos" if got < asked else "max_tokens"
        doubts["length"] = (
            f"Answers had {got / len(counts):,.0f} tokens where {asked / len(counts):,.0f} were asked for: "
            f"the server does not honour {ignored}, or ran out of context. The figures are for what it sent."
        )
    long = [each for each in succeeded if (each.output_tokens or 0) > 1]
    if 2 * sum(each.tpot_seconds is None for each in long) > len(long):
        doubts["buffered"] = (
            "Most answers arrived all at once, so their TTFT is the whole latency and their TPOT unknown. "
            "Turn off response buffering in any proxy on the way."
        )
    return doubts


def result_doubts(result: Result) -> list[str]:
    """Of the run as a whole."""
    stages = result.stages
    if not (answered := [each for each in stages if each.succeeded]):
        return []
    doubts = [*_prompt_doubts(result, answered), *_ceiling_doubts(result)]
    if limited := [str(number) for number, each in enumerate(stages, 1) if each.client_limited]:
        doubts.append(
            f"The client was short of CPU or sockets in stage {', '.join(limited)}, so the server may be "
            "faster than measured. Run it on an idle core, or load one replica at a time."
        )
    fastest_ms = min((each.ttft_ms.p50 for each in answered if each.ttft_ms), default=0.0)
    if result.round_trip_ms and result.round_trip_ms > _NETWORK_SHARE * fastest_ms:
        doubts.append(
            f"The round trip alone takes {result.round_trip_ms:,.1f} ms against a best median TTFT of "
            f"{fastest_ms:,.1f} ms, so much of the TTFT is network time. Run closer to the server."
        )
    doubts += [
        f"The server slowed during the soak in stage {number}: {decay_words(each)}. Look for throttling, "
        "a leak or a neighbour."
        for number, each in enumerate(stages, 1)
        if each.decay and each.decay.decayed
    ]
    return doubts


def decay_words(stage: Stage) -> str:
    """The last third of a soak against its first."""
    if not stage.decay:
        return "too few requests to tell"
    changes = {
        "throughput": stage.decay.throughput_change_percent,
        "TPOT": stage.decay.tpot_change_percent,
        "TTFT": stage.decay.ttft_change_percent,
    }
    words = ", ".join(f"{name} {change:+.1f}%" for name, change in changes.items() if change is not None)
    return words or "few requests succeeded near its end"


def _prompt_doubts(result: Result, answered: list[Stage]) -> list[str]:
    asked = fmean([each.input_tokens for each in result.mix], [each.weight for each in result.mix])
    got = max(answered, key=lambda each: each.succeeded).mean_input_tokens
    if got is None or abs(got - asked) <= _LENGTH_TOLERANCE * asked:
        return []
    return [f"Prompts had {got:,.0f} tokens by the server's count, where the mix has {asked:,.0f}."]


def _ceiling_doubts(result: Result) -> list[str]:
    doubts = []
    top, best = result.saturation, result.highest_within_slo
    if top and top.lower_bound and not result.interrupted and not result.stages[top.stage].client_limited:
        doubts.append(
            "Throughput was not seen to level off before failures or --max-concurrency ended the search, "
            "so the server may carry more."
        )
    if result.slo and top and not best and not result.interrupted:
        if result.stages[0].within_slo is None:
            doubts.append("TPOT could not be measured, so no rate is known to meet the SLO.")
        elif any(each.within_slo for each in result.stages if each.role == "search"):
            doubts.append("Rates that met the SLO for one stage broke it in every soak. Raise --duration.")
        else:
            doubts.append(
                "No rate that was tried met the SLO. Stage 1 shows the latency of a single request."
            )
    if result.slo and best:
        have, percentile = result.stages[best.stage].succeeded, result.slo.percentile
        if have < (need := _FEWEST_IN_THE_TAIL * 100 // (100 - percentile)):
            doubts.append(
                f"The rate within the SLO rests on {counted(have, 'request')}, and a P{percentile} needs "
                f"{need}. Raise --duration or --soak."
            )
    return doubts
