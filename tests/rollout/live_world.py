"""The world with simulated engines under traffic, and the operator's own monitor and observer."""

import asyncio
from dataclasses import replace

from plimsoll.controller.observing.observer import Observer
from plimsoll.rollout.status import status_of
from plimsoll.sandbox.stand_in.engine import SimulatedEngine, Traffic
from plimsoll.sandbox.stand_in.vllm_metrics import render_vllm
from plimsoll.sizing.traffic import Load
from plimsoll.telemetry.exporter import FleetMetrics
from plimsoll.telemetry.monitor import Monitor
from plimsoll.telemetry.vllm import read_vllm
from tests.rollout.world import World

ROUND_SECONDS = 30


class LiveWorld(World):
    """`time_factor(pod)` is how many times as long as estimated the pod of that number takes."""

    def __init__(self, engine=SimulatedEngine, load_seconds=300, **nodes):
        self.time_factor, self.load_factor, self.length_factor = lambda _: 1.0, 1.0, 1.0
        self.error_share = lambda _: 0.0
        self.gpus = {}  # by node: DCGM's readings
        self.engines = {}
        self._new_engine, self._load_seconds, self._started = engine, 0, {}
        super().__init__(**nodes)
        self.kubernetes.is_loading = self._is_loading
        self._later_load_seconds = load_seconds

    def restart(self):
        super().restart()
        monitor = Monitor(clock=lambda: self.now, source=self)
        self.metrics = FleetMetrics(clock=lambda: self.now)
        self.observer = Observer(self.cache, monitor, self.metrics, self._queued.add, lambda: self.now)

    def snapshot(self, name):
        snapshot = super().snapshot(name)
        return replace(snapshot, canary=self.observer.canary(snapshot.resource))

    def _is_loading(self, pod):
        return self.now < self._started.setdefault(pod["metadata"]["name"], self.now + self._load_seconds)

    async def read(self, deployments, exporters):
        samples = {}
        for served in deployments:
            ready = [pod for pod in served.pods if pod.ready]
            mix = tuple(
                replace(c, input_tokens=round(c.input_tokens * self.length_factor)) for c in served.mix
            )
            for pod in ready:
                if pod.name not in self.engines:
                    self.engines[pod.name] = self._new_engine(pod.replica, lambda: self.now)
                engine = self.engines[pod.name]
                samples[pod.uid] = read_vllm(render_vllm(engine, "model"), self.now)
                load = Load(served.load.kind, served.load.amount * self.load_factor / len(ready))
                number = list(self.engines).index(pod.name)
                traffic = Traffic(mix, load, self.time_factor(number), self.error_share(number))
                engine.set_traffic(traffic if load.amount else None)
        return samples, self.gpus

    def run(self, minutes):
        """Pods that were made before the first run load at once."""
        self.settle()
        self._load_seconds = self._later_load_seconds
        for _ in range(round(minutes * 60 / ROUND_SECONDS)):
            asyncio.run(self.observer.observe())
            self.settle(ROUND_SECONDS)
        return self

    def status_of(self, snapshot, outcome):
        resource, (headroom, conditions) = snapshot.resource, self.observer.summary(snapshot.resource)
        outcome = replace(outcome, advice=self.observer.advice(snapshot, outcome))
        more = {
            "has_workloads": bool(snapshot.workloads),
            "more_conditions": conditions,
            "headroom": headroom,
        }
        status = status_of(resource, outcome, snapshot.pods, now=self.now, **more)
        return status | self.observer.remembered(resource)

    def status(self, name="chat"):
        return self.resource(name)["status"]

    def condition(self, kind, name="chat"):
        return next((each for each in self.status(name)["conditions"] if each["type"] == kind), None)

    def advice(self, name="chat"):
        return {each["reason"]: each for each in self.status(name).get("advice", ())}
