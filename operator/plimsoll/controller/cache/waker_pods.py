"""The wakers' pods, by the resource that they stand in for."""

from plimsoll.api.base import Object
from plimsoll.api.names import HELPED_LABEL
from plimsoll.cluster.nodes import Owner
from plimsoll.kube.list_watch import Ref
from plimsoll.workload.endpoint.helpers import Helper, helper_of
from plimsoll.workload.endpoint.waker import WakerPod


class WakerPods:
    """Fed with every pod."""

    def __init__(self) -> None:
        self._pods: dict[Owner, dict[str, WakerPod]] = {}  # by uid
        self._owners: dict[str, Owner] = {}

    def of(self, owner: Owner) -> list[WakerPod]:
        """Those that have not finished."""
        return sorted(self._pods.get(owner, {}).values())

    def update(self, ref: Ref, body: Object | None) -> set[Owner | None]:
        """Returns those whom the change concerns."""
        was, now, new = self._owners.pop(ref.uid, None), None, None
        old = self._pods[was].pop(ref.uid) if was else None
        labels = (body and body["metadata"].get("labels")) or {}
        is_waker = HELPED_LABEL in labels and helper_of(labels) is Helper.WAKER
        if body and is_waker and (body.get("status") or {}).get("phase") not in ("Succeeded", "Failed"):
            now = self._owners[ref.uid] = ref.namespace, labels[HELPED_LABEL]
            new = self._pods.setdefault(now, {})[ref.uid] = WakerPod.of(body)
        if was and not self._pods[was]:
            del self._pods[was]
        return {was, now} if (was, old) != (now, new) else set()
