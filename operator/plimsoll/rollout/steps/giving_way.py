"""What a resource does when others need its pods' room: it stops them, or starts replacements first."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from plimsoll.cluster.holds import Occupant, Way
from plimsoll.cluster.nodes import Owner
from plimsoll.messages.figures import counted, first_names
from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.outcome import Notice, Outcome
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps.step import Step
from plimsoll.workload.observed import EnginePod, Workload


def occupant_of(snapshot: Snapshot, outcome: Outcome) -> Occupant | None:
    """What others may ask of it, once this outcome is carried out."""
    if outcome.kept is None or not outcome.plan_in_force:
        return None
    numbered = sorted(
        (pod for pod in snapshot.pods if pod.index is not None), key=lambda pod: -(pod.index or 0)
    )
    is_staying = any(
        each.record and (each.record.stays_until or 0) > snapshot.now for each in snapshot.workloads
    )
    may_move = outcome.state.kind == "Ready" and not (
        numbered or is_staying or snapshot.blip_until or snapshot.volumes.single_node_claims
    )
    last_first = tuple(tuple(pod.uid for pod in each.pods) for each in numbered)
    return Occupant(max([snapshot.priority, *snapshot.running_priorities]), may_move, last_first)


def giving_way(snapshot: Snapshot, chosen: Candidate, step: Step) -> Step:
    """The step, with what others' holds ask of it."""
    if not snapshot.view.ledger.holds:
        return step
    if preempted := snapshot.view.ledger.displaced(snapshot.owner, Way.PREEMPTING):
        return _stopping(snapshot, chosen, step, preempted)
    moving = _among(
        snapshot.pods_of(chosen.workload_id), snapshot.view.ledger.displaced(snapshot.owner, Way.MOVING)
    )
    return _moving(snapshot, chosen, step, moving) if moving and len(snapshot.workloads) == 1 else step


def _among(replicas: Iterable[EnginePod], uids: Collection[str]) -> list[EnginePod]:
    return [each for each in replicas if any(pod.uid in uids for pod in each.pods)]


def _unmarked(workload: Workload, replicas: Sequence[EnginePod]) -> list[str]:
    return [] if workload.kind.removes_last_first else [pod.name for pod in replicas if not pod.goes_first]


def _stopping(snapshot: Snapshot, chosen: Candidate, step: Step, uids: Collection[str]) -> Step:
    """The pods are marked first, so that the scale-down takes those and no others."""
    counts, to_mark = {**step.outgoing, chosen.workload_id: step.replicas}, []
    for workload in snapshot.workloads:
        pods = snapshot.pods_of(workload.workload_id)
        if not (going := _among(pods, uids)) or workload.workload_id not in counts:
            continue
        # A ReplicaSet takes its unready pods before any that is marked.
        are_ready = any(pod.ready for pod in going) and not workload.kind.removes_last_first
        left = sum(pod not in going and bool(pod.ready if are_ready else pod.node) for pod in pods)
        to_mark += (unmarked := _unmarked(workload, going))
        counts[workload.workload_id] = (
            min(counts[workload.workload_id], left) if not unmarked else workload.replicas
        )
    replicas = counts.pop(chosen.workload_id)
    return replace(step, replicas=replicas, outgoing=counts, first_to_go=[*step.first_to_go, *to_mark])


def _moving(snapshot: Snapshot, chosen: Candidate, step: Step, going: Sequence[EnginePod]) -> Step:
    """Replacements that land on the same node only fill it, so the next ones go elsewhere."""
    (workload,), wanted = snapshot.workloads, step.replicas
    others = [pod for pod in snapshot.pods_of(chosen.workload_id) if pod not in going]
    if sum(pod.serves for pod in others) >= wanted:
        to_mark = _unmarked(workload, going)
        return replace(
            step, replicas=workload.replicas if to_mark else wanted, first_to_go=to_mark, moving=len(going)
        )
    has_room = chosen.room_query.room_beside_others(wanted + len(going)).present >= wanted + len(going)
    is_refused = workload.creation_failure or any(pod.unschedulable is not None for pod in others)
    if not has_room or is_refused or snapshot.troubles(chosen.workload_id):
        return replace(step, cannot_move=True)
    return replace(step, replicas=wanted + len(going), moving=len(going))


def notices(snapshot: Snapshot, chosen: Candidate, step: Step) -> tuple[list[Notice], list[Notice]]:
    """The Events and the warnings of a step that begins to give way."""
    ledger, live = snapshot.view.ledger, snapshot.workload_of(chosen.workload_id)
    if step.moving and live and live.replicas <= chosen.wanted_replicas < step.replicas:
        holders = [each for each in ledger.displaced(snapshot.owner, Way.MOVING).values() if each[0]]
        why = (
            f"to make room for {others_words(snapshot, holders)}"
            if holders
            else "so that their node can be removed"
        )
        message = f"{counted(step.moving, 'replica')} will move {why}. The replacements start first."
        return [Notice("Repacking", message)], []
    preempted = ledger.displaced(snapshot.owner, Way.PREEMPTING) if ledger.holds else {}
    counts = {**step.outgoing, chosen.workload_id: step.replicas}
    going = [
        pod
        for each in snapshot.workloads
        if counts.get(each.workload_id, 0) < each.replicas
        for pod in _among(snapshot.pods_of(each.workload_id), preempted)
    ]
    message = (
        f"{counted(len(going), 'replica')} will stop for {others_words(snapshot, preempted.values())}, of a "
        "higher priority, and start again when there is room."
    )
    return [], [Notice("Preempted", message)] * bool(going)


def others_words(snapshot: Snapshot, owners: Iterable[Owner]) -> str:
    """A tenant need not learn who the others are."""
    distinct = set(owners)
    named = sorted(name for namespace, name in distinct if namespace == snapshot.owner[0])
    elsewhere = len(distinct) - len(named)
    words = [first_names(named, 3)] * bool(named)
    words += [f"{counted(elsewhere, 'deployment')} in another namespace"] * bool(elsewhere)
    return " and ".join(words)
