"""What was observed of a deployment, in words."""

from plimsoll.api.status import HeadroomSummary
from plimsoll.messages.figures import time_words


def observed_times(observed: HeadroomSummary) -> list[str]:
    """Those that were seen, such as `P95 TTFT 420 ms`."""
    times = {"TTFT": observed.ttft_p95_ms, "TPOT": observed.tpot_p95_ms}
    return [f"P95 {name} {time_words(ms)}" for name, ms in times.items() if ms]
