"""What is observed, over what was predicted or declared."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean

from plimsoll.errors import PlimsollError
from plimsoll.headroom.activity import Activity
from plimsoll.headroom.estimate import mean_lengths, observed_mix, token_time_ratio
from plimsoll.headroom.fleet import ServedDeployment
from plimsoll.headroom.latch import Latch, Sign, latched
from plimsoll.headroom.readings import EngineSample
from plimsoll.headroom.report import Finding, Quantity
from plimsoll.sizing.architecture.layers import Attention
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.replica import Replica

# The gravest first.
WORSE_THAN_PLANNED = ("KVCacheSmaller", "TokensSlower")
_DRIFT_REASONS = (*WORSE_THAN_PLANNED, "KVCacheLarger", "TokensFaster")

# The factors, either way, that raise a condition and that keep it. Nine in ten speed estimates are
# within 40% (sizing/trust.py), so less than that is no news.
_TOKEN_TIME_FACTORS = (1.5, 1.35)
_KV_CACHE_FACTORS = (1.15, 1.1)
RAISE_WINDOWS, _CLEAR_WINDOWS = 5, 5


def traffic_drift(deployment: ServedDeployment, seen: Activity, load: float | None) -> dict[Quantity, float]:
    """`load` is that of all pods, and None when some are not measured."""
    weights = [each.weight for each in deployment.mix]
    inputs, outputs = mean_lengths(seen)
    pairs: Mapping[Quantity, tuple[float | None, float]] = {
        "load": (load, deployment.load.amount),
        "input_tokens": (inputs, fmean([each.input_tokens for each in deployment.mix], weights)),
        "output_tokens": (outputs, fmean([each.output_tokens for each in deployment.mix], weights)),
    }
    return {name: found / said for name, (found, said) in pairs.items() if found is not None and said}


def speed_drift(
    deployment: ServedDeployment, replica: Replica, seen: Activity, pods: int
) -> dict[Quantity, float]:
    """`seen` is the total of the `pods` that have this shape."""
    with suppress(PlimsollError):  # the report gives the cause, as NoCapacityEstimate
        mix = observed_mix(deployment.mix, seen, replica.engine.max_context)
        if ratio := token_time_ratio(replica, mix, deployment.load.kind, seen, pods):
            return {"token_time": ratio / deployment.time_factor}
    return {}


def cache_drift(replica: Replica, samples: Sequence[EngineSample]) -> dict[Quantity, float]:
    """Of the smallest cache among these pods."""
    predicted, is_plain = _predicted_cache(replica)
    sizes = (each.kv_cache_tokens or (each.kv_cache_block_tokens if is_plain else None) for each in samples)
    smallest = min(filter(None, sizes), default=None)
    return {"kv_cache_tokens": smallest / predicted} if smallest and predicted else {}


@lru_cache(maxsize=4096)
def _predicted_cache(replica: Replica) -> tuple[int, bool]:
    """Its tokens, and whether blocks × block size counts them: not with windows or recurrent state."""
    is_plain = not any(
        group.recurrent
        or (isinstance(group.attention, Attention) and (group.attention.window or group.attention.chunk))
        for group in replica.model.groups
    )
    return estimate_memory(replica).kv_cache_tokens, is_plain


@dataclass(frozen=True, slots=True)
class DriftWatch:
    """One deployment's drift over time."""

    latches: Mapping[str, Latch] = field(default_factory=dict)  # by reason

    def after(
        self, ratios: Mapping[Quantity, float], replica: Replica | None, now: float, window_seconds: float
    ) -> "DriftWatch":
        """With one more round taken in."""
        found = {}
        if cache := ratios.get("kv_cache_tokens"):
            memory = estimate_memory(replica) if replica else None
            doubt = memory.uncertainty_bytes / max(1, memory.kv_cache_bytes) if memory else 0.0
            words = f"vLLM's KV cache holds {cache:.0%} of the tokens predicted"
            if abs(cache - 1) > doubt and self._is_large("KVCacheSmaller", 1 / cache, _KV_CACHE_FACTORS):
                found["KVCacheSmaller"] = (
                    f"{words}, so fewer requests fit than planned: look for another process on its GPUs, "
                    "check that engine.version matches the image, or raise headroomPercent"
                )
            if abs(cache - 1) > doubt and self._is_large("KVCacheLarger", cache, _KV_CACHE_FACTORS):
                found["KVCacheLarger"] = (
                    f"{words}, so a cheaper plan may be enough: try one with spec.placement"
                )
        if time := ratios.get("token_time"):
            words = f"a token takes {time:.1f} times as long as predicted at this load"
            if self._is_large("TokensSlower", time, _TOKEN_TIME_FACTORS):
                found["TokensSlower"] = (
                    f"{words}, which costs replicas: check the GPUFault condition and the pods' CPU limits"
                )
            if self._is_large("TokensFaster", 1 / time, _TOKEN_TIME_FACTORS):
                found["TokensFaster"] = f"{words}, so fewer replicas may be enough: see status.advice"
        lasting = RAISE_WINDOWS * window_seconds, _CLEAR_WINDOWS * window_seconds
        signs = {reason: Sign(message, *lasting) for reason, message in found.items()}
        return DriftWatch(latched(self.latches, signs, now))

    def finding(self) -> Finding | None:
        """All that is raised, as one condition."""
        raised = [reason for reason in _DRIFT_REASONS if self._is_raised(reason)]
        message = ". Also, ".join(self.latches[reason].sign.message for reason in raised)
        return Finding(raised[0], message) if raised else None

    def _is_raised(self, reason: str) -> bool:
        return reason in self.latches and self.latches[reason].raised

    def _is_large(self, reason: str, factor: float, bars: tuple[float, float]) -> bool:
        to_raise, to_keep = bars
        return factor > (to_keep if self._is_raised(reason) else to_raise)
