"""How far a rollout has come: Ready, Reconciling or Stalled, and why."""

from plimsoll.api.record import Withdrawal
from plimsoll.cluster.quotas import QuotaQuery
from plimsoll.messages.figures import counted
from plimsoll.messages.rejections import rejection_words
from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.choice.identity import draining_node
from plimsoll.rollout.diagnosis import waits_for_claim
from plimsoll.rollout.outcome import Notice, State, reconciling, stalled
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps.step import HoldReason, Step
from plimsoll.rollout.steps.withdrawal import MAX_QUOTED_CHARACTERS, failure_of

_MEANWHILE = " The earlier pods keep serving."


def progress(snapshot: Snapshot, chosen: Candidate, step: Step) -> State:
    """The state once `step` is taken."""
    if stall := _stall(snapshot, chosen, step):
        return stall
    live, pods = snapshot.workload_of(chosen.workload_id), snapshot.pods_of(chosen.workload_id)
    ready, wanted = (
        sum(pod.ready and live is not None and pod.is_of(live) for pod in pods),
        chosen.wanted_replicas,
    )
    count = f"{ready} of {counted(wanted, 'replica')} ready"
    if ready < wanted and chosen.room.present < wanted and not any(map(waits_for_claim, pods)):
        return reconciling(
            "WaitingForNodes", f"{count}; waiting for the node autoscaler to grow pool {chosen.pool.name}"
        )
    is_replacing = len(snapshot.workloads) > bool(live)
    refusals = (pod.unschedulable for pod in pods if not pod.node and not (is_replacing and pod.lacks_room))
    if (message := next(filter(None, refusals), None)) and not step.moving:
        return reconciling("Unschedulable", f"{count}; the scheduler says: {message[:MAX_QUOTED_CHARACTERS]}")
    if is_replacing and not step.is_edit:
        meanwhile = "; the old one serves meanwhile" * _earlier_pods_serve(snapshot, chosen)
        return reconciling("Moving", f"{count} in the new layout{meanwhile}")
    if is_replacing or (live and not all(pod.is_of(live) for pod in pods)):
        return reconciling("RollingOut", f"{count} with the new settings")
    if ready < wanted or live is None:
        quota = chosen.room_query.quota
        waits = quota is not None and quota.replicas_now < min(wanted, quota.replicas_beside_others)
        is_unasked = waits and (live.replicas if live else 0) < wanted
        return reconciling("Starting", count + "; waiting for other pods to release their quota" * is_unasked)
    living = sum(not pod.terminating for pod in snapshot.pods)
    if (live.replicas != wanted or living > wanted) and not step.moving:
        return reconciling("Scaling", f"{counted(living, 'replica')} running; scaling to {wanted}")
    return State(
        "Ready", Notice("Serving", count) if wanted else Notice("ScaledToZero", "spec.replicas is 0")
    )


def _earlier_pods_serve(snapshot: Snapshot, chosen: Candidate) -> bool:
    return any(pod.serves and pod.workload_id != chosen.workload_id for pod in snapshot.pods)


def _stall(snapshot: Snapshot, chosen: Candidate, step: Step) -> State | None:
    live, meanwhile = (
        snapshot.workload_of(chosen.workload_id),
        _MEANWHILE * _earlier_pods_serve(snapshot, chosen),
    )
    if live and (failure := failure_of(snapshot, live)):
        return stalled(failure.reason, failure.message + meanwhile)
    if snapshot.blip_until and chosen.room.replicas < chosen.wanted_replicas:
        return during_a_blip()
    if step.hold:
        reason, message = _held(snapshot, chosen, step.hold)
        return stalled(reason, message + meanwhile)
    if (
        not chosen.pool.admits(snapshot.resource.namespace)
        and step.replicas < chosen.wanted_replicas
        and not step.outgoing
    ):
        return stalled(
            "PoolClosed",
            f"It stays at {counted(step.replicas, 'replica')}, as pool {chosen.pool.name} is no longer open "
            "to this namespace: set the annotation plimsoll.dev/replan to a new value to move.",
        )
    if missing := chosen.wanted_replicas - chosen.room.replicas:
        place = "its namespace" if chosen.room_query.is_short_of_quota else f"pool {chosen.pool.name}"
        return stalled(
            "ReplicasMissing",
            f"{missing} of {counted(chosen.wanted_replicas, 'replica')} missing, as there is no room in "
            f"{place}: {rejection_words(chosen.shortage())}. They start automatically when there is room.",
        )
    return None


def _held(snapshot: Snapshot, chosen: Candidate, hold: HoldReason) -> Notice:
    or_else = "in a pool that it may use, or set rollout.allowDowntime to true."
    node = next(filter(None, (draining_node(snapshot, each) for each in snapshot.workloads)), None)
    if why := _held_by_quota(chosen, hold):
        what = (
            f"The eviction of the only replica from node {node} is blocked"
            if node
            else ("The change is on hold")
        )
        return Notice("DrainBlocked" if node else "DowntimeForbidden", f"{what} because {why}.")
    if node:
        return Notice(
            "DrainBlocked",
            f"Node {node} is cordoned or being removed, and the eviction of the only replica is blocked "
            f"because a replacement has nowhere to start: free {_room_words(chosen)} {or_else}",
        )
    if hold is HoldReason.TOO_LITTLE_ROOM:
        return Notice(
            "DowntimeForbidden",
            f"The change is on hold because pool {chosen.pool.name} has room for only "
            f"{chosen.room.replicas} of its {counted(chosen.wanted_replicas, 'replica')} "
            f"({rejection_words(chosen.shortage())}): ask for fewer, make room {or_else}",
        )
    if hold is HoldReason.CONTESTED:
        return Notice(
            "Contested",
            "The change is on hold because there are no spare GPUs, and under DRA another waiting pod "
            "could take any that the old pods release. It continues when that pod is scheduled or deleted, "
            f"or if you free {_room_words(chosen)}.",
        )
    if hold is HoldReason.OUTRANKED:
        return Notice(
            "Outranked",
            "The change is on hold because there are no spare GPUs, and any that the old pods release "
            f"would go to a waiting pod of a higher priority: free {_room_words(chosen)}, or raise "
            "podTemplate's priorityClassName.",
        )
    return Notice(
        "DowntimeForbidden",
        "The change is on hold because there are no spare GPUs, and too many serving replicas (or the only "
        f"one) would have to stop first: free {_room_words(chosen)} {or_else}",
    )


def too_little_room(placed: int, wanted: int) -> State:
    """For a change to a plan over several pools."""
    return stalled(
        "DowntimeForbidden",
        f"The change is on hold because the pools that it may use have room for only {placed} of its "
        f"{counted(wanted, 'replica')}: ask for fewer, make room, or set rollout.allowDowntime to "
        f"true.{_MEANWHILE}",
    )


def no_spare_quota(quota: QuotaQuery) -> State:
    """For a move between the pools of a plan over several."""
    return stalled(
        "DowntimeForbidden", f"The change is on hold because {_no_spare_quota_words(quota)}.{_MEANWHILE}"
    )


def _no_spare_quota_words(quota: QuotaQuery) -> str:
    shortage = quota.shortage(quota.outgoing, quota.replicas_beside_others + 1)
    return (
        "there is no quota for a new replica beside those that serve, and none of them can safely stop "
        f"first. {rejection_words(shortage)}, or set rollout.allowDowntime to true"
    )


def _held_by_quota(chosen: Candidate, hold: HoldReason) -> str | None:
    query = chosen.room_query
    if query.quota and hold is HoldReason.NO_SPARE_QUOTA:
        return _no_spare_quota_words(query.quota)
    if hold is HoldReason.TOO_LITTLE_ROOM and query.is_short_of_quota:
        return (
            f"only {chosen.room.replicas} of its {counted(chosen.wanted_replicas, 'replica')} would start "
            f"again. {rejection_words(query.shortage())}, or set rollout.allowDowntime to true"
        )
    return None


def _room_words(chosen: Candidate) -> str:
    if chosen.layout.slice:
        return f"a {chosen.layout.slice.profile} slice"
    if chosen.layout.nodes > 1:
        return counted(chosen.layout.nodes, "whole node")
    return f"{counted(chosen.gpus, 'GPU')} on one node"


def during_a_blip() -> State:
    """Nothing is moved or given up."""
    return reconciling(
        "WaitingForNodes",
        "a node has just gone NotReady or lost its GPUs; waiting a moment to see if it returns",
    )


def withdrawn(snapshot: Snapshot, withdrawal: Withdrawal) -> State:
    """The cause, and what became of the change."""
    earlier = "keep serving" if any(pod.serves for pod in snapshot.pods) else "take its place"
    retry = (
        "It will be retried automatically" if withdrawal.retry_at else "It will not be retried automatically"
    )
    return stalled(
        withdrawal.reason,
        f"{withdrawal.message} The change was rolled back, and the earlier pods {earlier}. {retry}: edit "
        "the spec, or set the annotation plimsoll.dev/replan to a new value to try it now.",
    )


def more_urgent(refused: State, going_on: State) -> State:
    """A blocked drain has an alert of its own, which the refusal of a change must not hide."""
    if going_on.notice.reason != "DrainBlocked" or refused.notice.reason == "DrainBlocked":
        return refused
    return stalled("DrainBlocked", f"{going_on.notice.message} Also: {refused.notice.message}")


def ceiling_words(snapshot: Snapshot, replicas: int, gpus: float) -> str:
    """For a count that is past the ceiling."""
    return (
        f"{counted(replicas, 'replica')} would take {gpus:,.0f} GPUs, and the operator starts no more than "
        f"{snapshot.policy.max_gpus} for a deployment without scaling.maxReplicas: if you want that many, "
        f"set scaling.maxReplicas to {replicas} or more"
    )


def while_paused(snapshot: Snapshot) -> State:
    """Nothing is on its way, so no pipeline should wait. `Available` says whether it serves."""
    ready = sum(pod.serves for pod in snapshot.pods)
    return State("Ready", Notice("Paused", f"spec.paused is set; {counted(ready, 'replica')} ready"))
