"""A deployment of Llama 3.1 8B, and synthetic readings of it."""

from dataclasses import replace

from plimsoll.headroom.assess import assess
from plimsoll.headroom.fleet import ServedDeployment, ServingPod
from plimsoll.headroom.readings import GPUReading, Readings
from plimsoll.sizing.architecture.layers import MLP, Attention, LayerGroup
from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.sizing.hardware.gpus import GPUS
from plimsoll.sizing.replica import Engine, Replica
from plimsoll.sizing.traffic import SLO, Load, RequestClass
from plimsoll.telemetry.vllm import read_vllm
from tests.telemetry.synthetic import SyntheticEngine

_LAYERS = LayerGroup(indices=tuple(range(32)), attention=Attention(32, 8, 128), mlp=MLP(14336))
MODEL = ModelShape("llama", 4096, 128256, 131072, (_LAYERS,))
REPLICA = Replica(MODEL, GPUS["H100-SXM"], Engine(8192, 256, 8192))
MIX = (RequestClass(1000, 250),)
TARGETS = SLO(ttft_seconds=0.5, tpot_seconds=0.04)


def pod(name="a", **changes):
    return replace(
        ServingPod(name, f"uid-{name}", "127.0.0.1", 8000, "node-0", True, "h100", REPLICA, 2.0), **changes
    )


def deployment(*pods, kind="rate", **changes):
    return replace(
        ServedDeployment("default", "chat", pods or (pod(),), MIX, Load(kind, 8), TARGETS, 0.15), **changes
    )


def minute(rate=0.0, *, running=0, waiting=0, kv=0.1, per_second=None, **requests):
    """Five samples of a steady pod. `waiting` may be a list of five."""
    engine, samples = SyntheticEngine(running, kv_usage=kv, counters=dict.fromkeys(per_second or {}, 0)), []
    for index in range(5):
        engine.waiting = waiting[index] if isinstance(waiting, list) else waiting
        samples.append(read_vllm(engine.text(), index * 15.0))
        engine.serve(rate * 15, **requests)
        for name, amount in (per_second or {}).items():
            engine.count(name, amount * 15)
    return tuple(samples)


def gpu(holder="a", **changes):
    reading = GPUReading("GPU-0", None, "NVIDIA H100", "default", holder, 0.4, 0.2, 72e9, 8e9)
    return replace(reading, **changes)


def report(served, *engines, gpus=None):
    """One of `engines` for each ready pod. Each has one ordinary GPU, unless `gpus` says otherwise."""
    ready = [each for each in served.pods if each.ready]
    node = tuple(gpu(each.name) for each in ready) if gpus is None else gpus
    by_uid = {each.uid: samples for each, samples in zip(ready, engines, strict=True)}
    return assess(served, Readings(by_uid, {"node-0": node} if node else {}))


def reasons(found):
    return [gap.reason for gap in found.missing]
