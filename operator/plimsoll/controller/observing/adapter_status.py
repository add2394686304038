"""`status.adapters`, and the condition that sums it up."""

from collections.abc import Collection, Sequence

from plimsoll.api.deployment import ModelSpec
from plimsoll.api.status import AdapterStatus
from plimsoll.headroom.adapters import AdapterState, PodAdapters, adapter_state
from plimsoll.messages.figures import counted
from plimsoll.rollout.outcome import Notice
from plimsoll.workload.adapters import listed, volume_of
from plimsoll.workload.names import claim_name

ADAPTERS_LOADED = "AdaptersLoaded"
_FIXES = {
    "NotFound": "check its source, and that it was saved as safetensors",
    "Unreadable": "check its source and the pods' credentials; the pod's log has the whole error",
    "Invalid": "save it again with PEFT",
    "RankTooHigh": "state its rank in model.adapters, which replaces the pods",
    "OtherModel": "use an adapter that was trained on this model",
    "VolumeNotMounted": "its volume is mounted only in the pods that replace this one",
    "Refused": "check that it is a plain LoRA adapter of this model",
    "LoadFailed": "see the pod's log",
}


def adapter_statuses(
    model: ModelSpec, serving: Sequence[str], readings: PodAdapters, missing_claims: Collection[str]
) -> list[AdapterStatus]:
    """`serving` are the names of the pods that take traffic."""
    statuses = []
    for adapter, entry in zip(model.adapters, listed(model), strict=True):
        found = adapter_state(entry["version"], serving, readings)
        state, (reason, message) = found.state, _words(found)
        if (claim := claim_name(volume_of(adapter, model) or {})) in missing_claims and state != "Loaded":
            state, reason = "Failed", "ClaimMissing"
            message = f"on the claim {claim}, which is missing or being deleted: create it"
        statuses.append(
            AdapterStatus(
                name=adapter.name, state=state, replicas=found.loaded, reason=reason, message=message
            )
        )
    return statuses


def _words(found: AdapterState) -> Notice:
    count = f"in {found.loaded} of {counted(found.serving, 'serving replica')}"
    if found.failure:
        pod, reading = found.failure
        reason = reading.reason if reading.reason in _FIXES else "LoadFailed"
        said = ": ".join(filter(None, (reading.detail[:300].rstrip("."), _FIXES[reason])))
        return Notice(reason, f"{count}. Pod {pod}: {said}")
    if found.state != "Pending":
        return Notice(found.state, count)
    if not found.serving:
        return Notice("NoReplicas", "no replica is serving yet; each loads it at startup")
    return Notice(
        "NotReported", "no replica has reported it yet: that takes a minute or two, or waits for new pods"
    )


def adapters_condition(statuses: Sequence[AdapterStatus]) -> tuple[bool | None, Notice]:
    """Unknown while nothing serves, as when a model sleeps."""
    if failed := [each for each in statuses if each.state == "Failed"]:
        return False, Notice("AdapterFailed", "; ".join(f"{each.name} is {each.message}" for each in failed))
    if all(each.reason == "NoReplicas" for each in statuses):
        return None, Notice("NoReplicas", "no replica serves")
    if waiting := [each.name for each in statuses if each.state != "Loaded"]:
        return False, Notice("Loading", f"not yet in every serving replica: {', '.join(waiting)}")
    return True, Notice("Loaded", f"every serving replica has {counted(len(statuses), 'adapter')}")
