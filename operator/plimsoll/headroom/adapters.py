"""How the adapters stand, from what each pod says of them."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple


class AdapterReading(NamedTuple):
    """One adapter in one pod. The fields are the labels of the pod's metric."""

    adapter: str
    version: str
    state: str
    reason: str = ""
    detail: str = ""


class AdapterState(NamedTuple):
    """One adapter in all the replicas that serve."""

    state: Literal["Loaded", "Loading", "Failed", "Pending"]
    loaded: int  # replicas
    serving: int
    failure: tuple[str, AdapterReading] | None = None  # with the pod's name


PodAdapters = Mapping[str, Sequence[AdapterReading]]  # by the name of each pod that answered


def adapter_state(version: str, serving: Sequence[str], readings: PodAdapters) -> AdapterState:
    """It is Loaded only once every serving pod has said so."""
    said = [
        (pod, each) for pod in sorted(serving) for each in readings.get(pod, ()) if each.version == version
    ]
    loaded = len({pod for pod, each in said if each.state == "Loaded"})
    if failure := next((pair for pair in said if pair[1].state == "Failed"), None):
        return AdapterState("Failed", loaded, len(serving), failure)
    if not said:
        return AdapterState("Pending", loaded, len(serving))
    return AdapterState("Loaded" if loaded == len(serving) else "Loading", loaded, len(serving))
