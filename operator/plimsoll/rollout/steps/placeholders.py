"""A pending pod of a high priority evicts others at once, even while a node is on its way for it.

So such a pod is made only when there is room for it, and until then a placeholder asks for the node.
"""

from dataclasses import replace

from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.steps.step import Step


def without_evictions(snapshot: Snapshot, chosen: Candidate, step: Step) -> Step:
    """The step, less the new replicas that would have to wait for a node."""
    if not snapshot.preempts:
        return step
    live, pods = snapshot.workload_of(chosen.workload_id), snapshot.pods_of(chosen.workload_id)
    asked = min(live.replicas if live else 0, step.replicas)
    room = chosen.room_query.room_beside_others(step.replicas)
    must_wait = step.hold or room.replicas > room.present
    replicas = max(asked, room.present) if must_wait else step.replicas
    if replicas > asked:
        # The placeholders go first: they sit on the new nodes.
        return replace(step, replicas=asked if snapshot.placeholders else replicas)
    are_seated = sum(bool(pod.node) for pod in pods) >= replicas
    return replace(step, replicas=replicas, placeholders=max(0, room.replicas - replicas) * are_seated)
