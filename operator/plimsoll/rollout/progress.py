"""How far a rollout has come: Ready, Reconciling or Stalled, and why."""

from plimsoll.messages.figures import counted
from plimsoll.messages.rejections import rejection_words
from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.diagnosis import waits_for_claim
from plimsoll.rollout.snapshot import Notice, Snapshot, State
from plimsoll.rollout.steps import Step
from plimsoll.workload.observed import Workload

_MAX_QUOTED_CHARACTERS = 400


def stalled(reason: str, message: str) -> State:
    """It will not get further without a change."""
    return State("Stalled", Notice(reason, message))


def reconciling(reason: str, message: str) -> State:
    """It is on its way."""
    return State("Reconciling", Notice(reason, message))


def progress(snapshot: Snapshot, chosen: Candidate, step: Step, template_hash: str) -> State:
    """The state once `step` is taken."""
    live = snapshot.workload_of(chosen.workload_id)
    if stall := _stall(snapshot, chosen, step, live, template_hash):
        return stall
    pods = snapshot.pods_of(chosen.workload_id)
    ready = sum(pod.ready and pod.template_hash == template_hash for pod in pods)
    wanted = chosen.wanted_replicas
    count = f"{ready} of {counted(wanted, 'replica')} ready"
    if ready < wanted and chosen.room.present < wanted and not any(map(waits_for_claim, pods)):
        return reconciling(
            "WaitingForNodes", f"{count}; waiting for the node autoscaler to grow pool {chosen.pool.name}"
        )
    if message := next((pod.unschedulable for pod in pods if pod.unschedulable and not pod.node), None):
        return reconciling(
            "Unschedulable", f"{count}; the scheduler says: {message[:_MAX_QUOTED_CHARACTERS]}"
        )
    if step.outgoing:
        old_serves = any(pod.serves and pod.workload_id != chosen.workload_id for pod in snapshot.pods)
        meanwhile = "; the old one serves meanwhile" if old_serves else ""
        return reconciling("Moving", f"{count} in the new shape{meanwhile}")
    if step.rolling:
        return reconciling("RollingOut", f"{count} with the new settings")
    if ready < wanted or live is None:
        return reconciling("Starting", count)
    if live.replicas != wanted or len(pods) > wanted:
        return reconciling("Scaling", f"{counted(len(pods), 'replica')} run, and {wanted} should")
    if not wanted:
        return State("Ready", Notice("ScaledToZero", "spec.replicas is 0"))
    return State("Ready", Notice("Serving", count))


def _stall(
    snapshot: Snapshot, chosen: Candidate, step: Step, live: Workload | None, template_hash: str
) -> State | None:
    earlier = any(pod.serves and pod.template_hash != template_hash for pod in snapshot.pods)
    meanwhile = " The earlier pods keep serving." if earlier else ""
    if trouble := snapshot.trouble(chosen.workload_id, template_hash):
        pod, diagnosis = trouble
        fix = ""
        if diagnosis.of_sizing:
            fix = ", and no larger shape is left to try: lower model.maxContext, or allow fp8 or larger GPUs"
        return stalled(diagnosis.reason, f"Pod {pod.name}: {diagnosis.message}{fix}.{meanwhile}")
    if step.held_back:
        return stalled(
            "DowntimeForbidden",
            "There are no spare GPUs, so the last serving replica would have to stop first: "
            f"free {_room_words(chosen)}, or set rollout.allowDowntime.{meanwhile}",
        )
    if live and live.template_hash == template_hash:
        if live.creation_failure:
            return stalled("PodsRefused", f"{live.creation_failure[:_MAX_QUOTED_CHARACTERS]}.{meanwhile}")
        if live.deadline_exceeded and chosen.room.replicas >= chosen.wanted_replicas:
            message = f"The pods of {live.name} did not get ready in time: read their logs and events."
            return stalled("ProgressDeadlineExceeded", message + meanwhile)
    if not chosen.pool.admits(snapshot.resource.namespace) and step.replicas < chosen.wanted_replicas:
        return stalled(
            "PoolClosed",
            f"It stays at {counted(step.replicas, 'replica')}, as pool {chosen.pool.name} is no longer open "
            "to this namespace: set the annotation plimsoll.dev/replan to a new value to move.",
        )
    if missing := chosen.wanted_replicas - chosen.room.replicas:
        return stalled(
            "ReplicasMissing",
            f"{missing} of {counted(chosen.wanted_replicas, 'replica')} missing, for want of room in pool "
            f"{chosen.pool.name}: {rejection_words(chosen.room_query.shortage())}. "
            "They start by themselves when there is room.",
        )
    return None


def _room_words(chosen: Candidate) -> str:
    if chosen.layout.slice:
        return f"a {chosen.layout.slice.profile} slice"
    if chosen.layout.nodes > 1:
        return counted(chosen.layout.nodes, "whole node")
    return f"{counted(chosen.gpus, 'GPU')} on one node"


def while_paused(snapshot: Snapshot) -> State:
    """Ready only while a replica serves, so that no pipeline goes on past a model that is down."""
    ready = sum(pod.serves for pod in snapshot.pods)
    return State(
        "Ready" if ready else "Paused",
        Notice("Paused", f"spec.paused is set; {counted(ready, 'replica')} ready"),
    )
