"""The stand-in's adapters. The loop is the real pods' own, but nothing is fetched."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator

from plimsoll.api.base import Object
from plimsoll.in_pod.plimsoll_adapters import METRIC, Adapters, LoadError, Wanted
from plimsoll.workload.containers import engine_container

_POLL_SECONDS, _PATIENCE_SECONDS = 0.3, 3


class SimulatedAdapters:
    """One whose source has `broken` in it fails, and one with `slow` never arrives."""

    def __init__(self, pod: Object, settings: str) -> None:
        engine = engine_container(pod["spec"])
        mounts = {each["mountPath"]: each["name"] for each in engine["volumeMounts"]}
        folder, _, self._key = json.loads(settings)["list"].rpartition("/")
        volume = next(each for each in pod["spec"]["volumes"] if each["name"] == mounts[folder])
        self._list_name, self._mounts = volume["configMap"]["name"], mounts
        self.names: set[str] = set()
        self._adapters = Adapters(self, _PATIENCE_SECONDS)

    async def load(self, wanted: Wanted) -> None:
        """As an Engine."""
        source = wanted.get("uri") or wanted.get("id") or wanted["path"]
        if "mount" in wanted and wanted["mount"] not in self._mounts:
            raise LoadError("VolumeNotMounted", "")
        if "broken" in source:
            raise LoadError("Invalid", "adapter_model.safetensors is not a safetensors file (simulated)")
        if "slow" in source:
            await asyncio.Event().wait()
        self.names.add(wanted["name"])

    def unload(self, name: str) -> None:
        """As an Engine."""
        self.names.discard(name)

    async def follow(self, read: Callable[[str], Awaitable[dict[str, bytes]]]) -> None:
        """Until it is cancelled. `read` gives a ConfigMap's data."""
        try:
            while True:
                text = (await read(self._list_name)).get(self._key)
                self._adapters.want(json.loads(text) if text else None)
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            self._adapters.want([])

    async def tried(self) -> None:
        """Returns when a real pod would pass its health check."""
        while not self._adapters.may_serve():  # noqa: ASYNC110 (as a probe does)
            await asyncio.sleep(_POLL_SECONDS / 10)

    def metric_lines(self) -> Iterator[str]:
        """For /metrics."""
        for labels in self._adapters.states.values():
            pairs = ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items())
            yield f"{METRIC}{{{pairs}}} 1.0\n"
