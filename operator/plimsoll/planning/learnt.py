"""Speeds that were learnt from live traffic, as corrections to the estimate."""

from collections.abc import Iterable

from plimsoll.api.hashing import short_hash
from plimsoll.api.status import LearntSpeed
from plimsoll.planning.correction import Correction, LayoutKey
from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.sizing.replica import Engine, Replica


def setup_of(model_id: str, replica: Replica) -> LearntSpeed:
    """What a speed of this replica would be filed under."""
    return LearntSpeed(
        model=model_id.lower(),
        gpu=replica.gpu.name,
        tensor_parallel=replica.tensor_parallel,
        pipeline_parallel=replica.pipeline_parallel,
        data_parallel=replica.data_parallel,
        weights=replica.model.weight_dtype,
        kv_cache=replica.kv_dtype,
        engine=_engine_hash(replica.model, replica.engine),
    )


def _engine_hash(model: ModelShape, engine: Engine) -> str:
    speculation = engine.speculation and engine.speculation.tokens
    return short_hash(
        model.task, engine.version[:2], engine.enforce_eager, bool(engine.lora), speculation, length=6
    )


def learnt_corrections(
    speeds: Iterable[LearntSpeed], model_id: str, model: ModelShape, engine: Engine
) -> tuple[Correction, ...]:
    """Of those that bear on this model and engine. For each shape, the first counts."""
    found: dict[LayoutKey, Correction] = {}
    for each in speeds:
        if (each.model, each.engine) == (model_id.lower(), _engine_hash(model, engine)):
            parallel = each.tensor_parallel, each.pipeline_parallel, each.data_parallel
            layout = each.gpu, *parallel, each.weights, each.kv_cache
            time, ttft = each.time_factor, each.ttft_factor
            found.setdefault(layout, Correction(layout=layout, time=time, ttft=ttft, tpot=time, learnt=True))
    return tuple(found.values())
