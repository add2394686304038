"""A change whose pods never get ready is withdrawn, and perhaps tried again later."""

from plimsoll.api.hashing import short_hash
from plimsoll.api.record import PlanRecord, Withdrawal
from plimsoll.messages.rejections import rejection_words
from plimsoll.rollout.choice.sticky import spec_hash
from plimsoll.rollout.outcome import Notice
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps.quota import quota_of
from plimsoll.workload.observed import Workload
from plimsoll.workload.pod import deadline_seconds
from plimsoll.workload.request import ModelInput

MAX_QUOTED_CHARACTERS = 400
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 60, 3600
# What can be put right without an edit of the resource.
_OUTSIDE_CAUSES = (
    *("BadAPIKey", "GPUInUse", "ImagePullFailed", "MissingReference", "ModelAccessDenied"),
    *("PodsRefused", "WeightsNotFound", "WeightsUnreadable"),
)


def failure_of(snapshot: Snapshot, workload: Workload) -> Notice | None:
    """Why the workload's pods do not run, if that is more than a slow start or a lack of room."""
    for pod, diagnosis in snapshot.troubles(workload.workload_id)[:1]:
        fix = ""
        if diagnosis.of_sizing and snapshot.in_service(workload):
            fix = f", while other replicas serve: check the GPUs of node {pod.node}, or drain it"
        elif diagnosis.of_sizing:
            fix = (
                f", and no other node or larger layout is left to try: check node {pod.node}, lower "
                "model.maxContext, allow fp8 or larger GPUs, or raise placement.tensorParallel"
            )
        return Notice(diagnosis.reason, f"Pod {pod.name}: {diagnosis.message}{fix}.")
    if workload.creation_failure and (why := _why_refused(snapshot, workload, workload.creation_failure)):
        return Notice("PodsRefused", why)
    if (due := deadline(snapshot, workload)) is not None and due <= snapshot.now:
        message = f"The pods of {workload.name} did not get ready in time: read their logs and events."
        return Notice("ProgressDeadlineExceeded", message)
    return None


def _why_refused(snapshot: Snapshot, workload: Workload, said: str) -> str | None:
    """None for a full quota, which the plan knows of and waits for."""
    quota, pods = quota_of(snapshot, workload), snapshot.pods_of(workload.workload_id)
    if quota and quota.refusal and pods:
        return (
            f"New pods like the running ones are rejected, as {rejection_words(quota.refusal)}. Or set the "
            "annotation plimsoll.dev/replan to a new value, to replace them with pods that comply."
        )
    is_restarting = any(not pod.is_of(workload) for pod in pods)  # by kubectl, which needs spare quota
    if quota and not (quota.refusal or is_restarting) and quota.replicas_now <= len(pods):
        return None
    return f"{said[:MAX_QUOTED_CHARACTERS]}."


def deadline(snapshot: Snapshot, workload: Workload) -> float | None:
    """When a pod that has never been ready runs out of time. Its wait for a node does not count."""
    times, said = [], workload.deadline_exceeded_at
    # One that began at no replicas, to wait for quota or a node, was complete at once.
    is_unproven = not snapshot.in_service(workload) and any(
        each.sequence < workload.sequence for each in snapshot.workloads
    )
    for pod in snapshot.pods_of(workload.workload_id):
        if (
            pod.scheduled_at
            and workload.record
            and not pod.ready
            and (is_unproven or not workload.has_completed)
        ):
            waited = pod.scheduled_at - (pod.created_at or 0) >= snapshot.policy.node_wait_seconds
            is_said = said is not None and said >= pod.scheduled_at and not waited
            times.append(snapshot.now if is_said else pod.scheduled_at + deadline_seconds(workload.record))
    return min(times, default=None)


def attempt(snapshot: Snapshot) -> str:
    """A hash of all that makes this change the one that it is."""
    resource, model, key = snapshot.resource, snapshot.model, snapshot.resource.spec.endpoint.api_key_from
    assert isinstance(model, ModelInput)
    routing = [resource.spec.endpoint.routing] * (resource.spec.endpoint.routing != "Service")
    return short_hash(spec_hash(resource), model.hash, key and key.to_object(), resource.replan, *routing)


def _recorded(snapshot: Snapshot) -> Withdrawal | None:
    found = [each.record.withdrawn for each in snapshot.workloads if each.record and each.record.withdrawn]
    same = (each for each in found if each.attempt == attempt(snapshot))
    return max(same, key=lambda each: each.since, default=None)


def _has_a_ready_pod(snapshot: Snapshot, workload_id: str) -> bool:
    return any(pod.ready for pod in snapshot.pods_of(workload_id))


def standing_withdrawal(snapshot: Snapshot) -> Withdrawal | None:
    """The withdrawal of this very spec, unless its pod has got ready after all or it is due another try."""
    found = _recorded(snapshot)
    if found is None or (_has_a_ready_pod(snapshot, found.workload_id) and not found.was_canary):
        return None
    is_due = found.retry_at is not None and found.retry_at <= snapshot.now
    # While the good pods are away, another try would take their place.
    return None if is_due and snapshot.in_service(*snapshot.workloads) else found


def remembering_service(snapshot: Snapshot, record: PlanRecord, workload_id: str) -> PlanRecord:
    """While a model sleeps, no pod shows which of its workloads is known to work."""
    live = snapshot.workload_of(workload_id)
    if not (live and snapshot.sleep in ("Asleep", "Waking")):
        return record
    has_served = _served_before_sleep(live) or (snapshot.sleep == "Asleep" and snapshot.in_service(live))
    return record.model_copy(update={"served_before_sleep": True}) if has_served else record


def _served_before_sleep(workload: Workload) -> bool:
    return bool(workload.record and workload.record.served_before_sleep)


def fallbacks(snapshot: Snapshot, record: PlanRecord, workload_id: str) -> dict[str, int]:
    """Workloads that stay at zero until an edit made in sleep serves. None brings back an earlier key."""
    if snapshot.sleep not in ("Asleep", "Waking") or _has_a_ready_pod(snapshot, workload_id):
        return {}
    return {
        each.name: 0
        for each, earlier in snapshot.planned
        if earlier.served_before_sleep
        and earlier.spec_hash != record.spec_hash
        and _key(earlier) == _key(record)
        if each.workload_id != workload_id
    }


def _key(record: PlanRecord) -> object:
    return ((record.spec or {}).get("endpoint") or {}).get("apiKeyFrom")


def new_withdrawal(snapshot: Snapshot, workload: Workload) -> Withdrawal | None:
    """For a workload that fails before any of its replicas serves, while an earlier one does, or sleeps."""
    earlier_ones = [each for each in snapshot.workloads if each is not workload]
    has_fallback = snapshot.in_service(*earlier_ones) or (
        workload.record and fallbacks(snapshot, workload.record, workload.workload_id)
    )
    if _has_a_ready_pod(snapshot, workload.workload_id) or not has_fallback:
        return None
    if snapshot.is_reading_logs or snapshot.blip_until or not (failure := failure_of(snapshot, workload)):
        return None
    earlier = _recorded(snapshot)
    tries = earlier.tries + 1 if earlier else 1
    # A try that cost a serving replica is not repeated unasked.
    may_retry = failure.reason in _OUTSIDE_CAUSES and not (workload.record and workload.record.served)
    pause_seconds = min(_LAST_RETRY_SECONDS, _FIRST_RETRY_SECONDS * 2 ** min(tries, 10))
    return Withdrawal(
        attempt=attempt(snapshot),
        workload_id=workload.workload_id,
        reason=failure.reason,
        message=failure.message,
        since=snapshot.now,
        retry_at=snapshot.now + pause_seconds if may_retry else None,
        tries=tries,
    )


def lingers_until(snapshot: Snapshot, withdrawal: Withdrawal) -> float:
    """One pod stays on spare GPUs, in case the cause passes. For longer if only its log can tell."""
    if withdrawal.was_canary:
        return withdrawal.since
    policy, is_unknown = snapshot.policy, withdrawal.reason in ("Crashing", "ProgressDeadlineExceeded")
    return withdrawal.since + (policy.node_wait_seconds if is_unknown else policy.blip_seconds / 2)
