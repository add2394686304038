"""Time the speed model's share of one decision: two pools, four TP degrees, result caches empty.

python benchmarks/capacity_speed.py
"""

import time

from plimsoll.models.catalogue import lookup
from plimsoll.sizing.hardware.gpus import find_gpu
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.queueing import server_for
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import SLO, Load, LoadKind, RequestClass
from plimsoll.vllm.engine_args import replica_from_flags
from plimsoll.vllm.flags import read_flags

MODELS = ("meta-llama/Llama-3.1-8B-Instruct", "openai/gpt-oss-120b")
MIX = (RequestClass(1000, 250, weight=9, spread=0.5), RequestClass(7000, 500))
TARGETS = SLO(ttft_seconds=0.8, tpot_seconds=0.04, latency_seconds=30)


def decision_seconds(model_id: str, kind: LoadKind) -> float:
    """One `capacity` and one `predict` for each of eight replicas."""
    model = lookup(model_id)
    assert model
    replicas = [
        replica_from_flags(model, find_gpu(gpu), read_flags(["-tp", str(tp), "--max-model-len", "8192"]))
        for gpu in ("h100", "h200")
        for tp in (1, 2, 4, 8)
    ]
    capacity.cache_clear()
    server_for.cache_clear()
    start = time.process_time()
    for replica in replicas:
        predict(replica, MIX, Load(kind, 0.85 * capacity(replica, MIX, TARGETS, kind).load))
    return time.process_time() - start


if __name__ == "__main__":
    for model_id in MODELS:
        for kind in ("rate", "concurrency"):
            seconds = min(decision_seconds(model_id, kind) for _ in range(15))
            print(f"{model_id:<36} {kind:<12} {seconds * 1000:5.1f} ms of CPU for 8 replicas")
