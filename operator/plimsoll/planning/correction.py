"""A measured correction, applied to the sizing engine's answers."""

from dataclasses import dataclass, replace

from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.capacity import Capacity, capacity
from plimsoll.sizing.speed.serving import Prediction, predict
from plimsoll.sizing.traffic import SLO, Load, LoadKind, Mix
from plimsoll.sizing.trust import Evidence, Factors, SpeedError, evidence_for, speed_error

LayoutKey = tuple[str, int, int, int, str, str]


def layout_key(replica: Replica) -> LayoutKey:
    """What a profile must share with a replica to correct it."""
    parallel = (replica.tensor_parallel, replica.pipeline_parallel, replica.data_parallel)
    return replica.gpu.name, *parallel, replica.model.weight_dtype, replica.kv_dtype


@dataclass(frozen=True, slots=True)
class Correction:
    """Measured over estimated times. Slowing every step alike only stretches the clock, queues included."""

    profile: str = ""
    layout: LayoutKey | None = None  # None: nothing was measured
    time: float = 1.0  # of a whole request, and so of throughput
    ttft: float = 1.0
    tpot: float = 1.0
    hardware_verified: bool = True
    vllm_known: bool = True
    learnt: bool = False  # from live traffic, and not from a profile

    def error(self, replica: Replica, mix: Mix, kind: LoadKind) -> SpeedError:
        """How far off the corrected estimate may still be. A benchmark sends no images."""
        is_measured = self.learnt or (self.profile and not any(each.images for each in mix))
        return speed_error(Evidence.OWN if is_measured else evidence_for(replica, mix), kind)

    def scaled(self, by: Factors) -> "Correction":
        """For an engine at one end of that error."""
        return replace(self, time=self.time * by.time, ttft=self.ttft * by.ttft, tpot=self.tpot * by.time)

    def capacity(self, replica: Replica, mix: Mix, slo: SLO, kind: LoadKind) -> Capacity:
        """`sizing.capacity.capacity`, corrected."""
        if self.time == self.ttft == self.tpot == 1:
            return capacity(replica, mix, slo, kind)
        targets = SLO(
            slo.ttft_seconds and slo.ttft_seconds / self.ttft,
            slo.tpot_seconds and slo.tpot_seconds / self.tpot,
            slo.latency_seconds and slo.latency_seconds / self.time,
            slo.percentile,
        )
        return self.stretched_capacity(capacity(replica, mix, targets, kind), kind)

    def stretched_capacity(self, found: Capacity, kind: LoadKind) -> Capacity:
        """The same batch, on this clock."""
        load = found.load / self.time if kind == "rate" else found.load
        return Capacity(load, found.limit, self._stretched(found.prediction))

    def predict(self, replica: Replica, mix: Mix, load: Load, percentile: int) -> Prediction:
        """`sizing.serving.predict`, corrected."""
        offered = Load("rate", load.amount * self.time) if load.kind == "rate" else load
        return self._stretched(predict(replica, mix, offered, percentile=percentile))

    def _stretched(self, estimate: Prediction) -> Prediction:
        if self.time == self.ttft == self.tpot == 1:
            return estimate
        return replace(
            estimate,
            requests_per_second=estimate.requests_per_second / self.time,
            output_tokens_per_second=estimate.output_tokens_per_second / self.time,
            input_tokens_per_second=estimate.input_tokens_per_second / self.time,
            ttft_mean_seconds=estimate.ttft_mean_seconds * self.ttft,
            ttft_seconds=estimate.ttft_seconds * self.ttft,
            tpot_mean_seconds=estimate.tpot_mean_seconds * self.tpot,
            tpot_seconds=estimate.tpot_seconds * self.tpot,
            latency_mean_seconds=estimate.latency_mean_seconds * self.time,
            latency_seconds=estimate.latency_seconds * self.time,
            bandwidth_usage=min(1.0, estimate.bandwidth_usage / self.time),
            compute_usage=min(1.0, estimate.compute_usage / self.time),
        )
