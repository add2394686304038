"""Pod status, as a kubelet writes it."""

import time
from dataclasses import dataclass, field

from plimsoll.api.base import Object
from plimsoll.api.units import timestamp


def now() -> str:
    """The time, as Kubernetes writes it."""
    return timestamp(time.time())


@dataclass(slots=True)
class ContainerState:
    """The state of a pod's main container, with the log of this run and of the last failed one."""

    name: str
    state: Object = field(default_factory=lambda: {"waiting": {"reason": "ContainerCreating"}})
    last_state: Object = field(default_factory=dict)
    ready: bool = False
    restarts: int = 0
    log: list[str] | None = None
    previous_log: list[str] | None = None


def pod_status(pod: Object, main: ContainerState, host_ip: str, pod_ip: str, started_at: str) -> Object:
    """A strategic merge patch for `status`. Containers other than the main one simply run."""
    running = {"running": {"startedAt": started_at}}
    completed = {"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": started_at}}

    def describe(container: Object, usual: Object) -> Object:
        status = {"name": container["name"], "image": container.get("image", ""), "imageID": ""}
        if container["name"] != main.name:
            return {**status, "state": usual, "ready": True, "started": usual is running, "restartCount": 0}
        return {
            **status,
            "state": main.state,
            "lastState": main.last_state,
            "ready": main.ready,
            "started": main.ready,  # vLLM passes its startup and readiness probes together
            "restartCount": main.restarts,
        }

    def condition(kind: str, holds: bool) -> Object:
        status = str(holds)
        earlier = (
            c for c in pod["status"].get("conditions", ()) if (c["type"], c["status"]) == (kind, status)
        )
        return {
            "type": kind,
            "status": status,
            "lastTransitionTime": next((c.get("lastTransitionTime") for c in earlier), None) or now(),
            "reason": None if holds else "ContainersNotReady",
            "message": None if holds else f"containers with unready status: [{main.name}]",
        }

    return {
        "phase": "Pending" if main.log is None else "Running",
        "hostIP": host_ip,
        "hostIPs": [{"ip": host_ip}],
        "podIP": pod_ip,
        "podIPs": [{"ip": pod_ip}],
        "startTime": started_at,
        "conditions": [
            condition("Initialized", True),
            condition("ContainersReady", main.ready),
            condition("Ready", main.ready),
        ],
        "containerStatuses": [describe(container, running) for container in pod["spec"]["containers"]],
        "initContainerStatuses": [
            describe(container, running if container.get("restartPolicy") == "Always" else completed)
            for container in pod["spec"].get("initContainers", ())
        ],
    }
