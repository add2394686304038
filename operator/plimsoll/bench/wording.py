"""A stage's load and rates in words, for a run's progress and its report alike."""

from plimsoll.bench.result import Ceiling, Stage
from plimsoll.messages.figures import NO_FIGURE


def load_words(closed_loop: bool, amount: float) -> str:
    """`8 at once`, or `2.50/s`."""
    return f"{amount:,.0f} at once" if closed_loop else f"{three_digits(amount)}/s"


def stage_line(number: int, stage: Stage) -> str:
    """For the progress log."""
    parts = [rate_words(stage)]
    if stage.ttft_ms:
        parts.append(f"P95 TTFT {three_digits(stage.ttft_ms.p95)} ms")
    if stage.errors:
        parts.append(f"{stage.requests - stage.succeeded:,} failed")
    if stage.within_slo is False:
        parts.append("SLO missed")
    return f"Stage {number}, {stage.role}, {stage_load_words(stage)}: {', '.join(parts)}"


def rate_words(of: Stage | Ceiling) -> str:
    tokens = f"{three_digits(of.output_tokens_per_second)} tokens/s, " if of.output_tokens_per_second else ""
    return f"{tokens}{three_digits(of.requests_per_second)} requests/s"


def stage_load_words(stage: Stage) -> str:
    return load_words(bool(stage.concurrency), stage.concurrency or stage.offered_requests_per_second or 0)


def three_digits(value: float | None) -> str:
    if value is None:
        return NO_FIGURE
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
