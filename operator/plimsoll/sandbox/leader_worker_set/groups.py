"""What the stand-in decides for one LeaderWorkerSet: its pods, and its status."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from plimsoll.api.base import Object
from plimsoll.sandbox.leader_worker_set import objects
from plimsoll.sandbox.leader_worker_set.objects import owner_uid, revision_of
from plimsoll.sandbox.pods.status import now

_CONDITIONS = {
    "Available": ("AllGroupsReady", "All replicas are ready"),
    "Progressing": ("GroupsProgressing", "Replicas are progressing"),
    "UpdateInProgress": ("GroupsUpdating", "Rolling Upgrade is in progress"),
}


def is_going(item: Object) -> bool:
    """Whether its deletion has been asked for."""
    return "deletionTimestamp" in item["metadata"]


def _is_ready(pod: Object) -> bool:
    conditions = pod["status"].get("conditions", ())
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def _is_broken(pod: Object) -> bool:
    containers = (
        *pod["status"].get("containerStatuses", ()),
        *pod["status"].get("initContainerStatuses", ()),
    )
    return is_going(pod) or any(each["restartCount"] for each in containers)


@dataclass(frozen=True, slots=True)
class Group:
    """A leader, and the workers that it owns, by their index."""

    leader: Object
    workers: Mapping[int, Object]

    @property
    def revision(self) -> str:
        """The revision that it was made from."""
        return str(self.leader["metadata"]["labels"][objects.REVISION_LABEL])

    @property
    def missing(self) -> set[int]:
        """The workers that it should have, and does not."""
        size = int(self.leader["metadata"]["annotations"][objects.SIZE_ANNOTATION])
        return set(range(1, size)) - self.workers.keys()

    @property
    def ready(self) -> bool:
        """As for the real controller, a pod that is draining still counts."""
        return not self.missing and all(map(_is_ready, (self.leader, *self.workers.values())))


def groups_of(lws: Object, pods: Sequence[Object]) -> dict[int, Group]:
    """A set's groups, by their index."""

    def owned(owner: Object, label: str) -> dict[int, Object]:
        found = (pod for pod in pods if owner_uid(pod) == owner["metadata"]["uid"])
        return {int(pod["metadata"]["labels"][label]): pod for pod in found}

    leaders = owned(lws, objects.GROUP_INDEX_LABEL)
    return {index: Group(pod, owned(pod, objects.WORKER_INDEX_LABEL)) for index, pod in leaders.items()}


@dataclass(frozen=True, slots=True)
class Rollout:
    """What the real controller keeps in its leaders' StatefulSet."""

    revision: str
    earlier_revision: str  # of the groups below the partition
    wanted: int
    count: int  # the surge included
    partition: int = 0


def _budget(lws: Object, wanted: int) -> tuple[int, int]:
    """maxSurge and maxUnavailable, in groups."""
    limits = lws["spec"].get("rolloutStrategy", {}).get("rollingUpdateConfiguration", {})

    def groups(name: str, default: int) -> float:
        value = limits.get(name, default)
        return int(value.removesuffix("%")) * wanted / 100 if isinstance(value, str) else float(value)

    return min(wanted, math.ceil(groups("maxSurge", 0))), math.floor(groups("maxUnavailable", 1))


def advance(was: Rollout | None, lws: Object, groups: Mapping[int, Group]) -> Rollout:
    """The next step of scaling or updating. Groups are replaced from the highest index down."""
    revision, wanted = revision_of(lws["spec"]["leaderWorkerTemplate"]), lws["spec"].get("replicas", 1)
    if was is None:
        return Rollout(revision, revision, wanted, wanted)
    surge, unavailable = _budget(lws, wanted)
    ready = {index for index, group in groups.items() if group.ready}
    old = {index for index, group in groups.items() if group.revision != revision}
    done = ready - old
    partition, to_do = was.partition, len(set(range(wanted)) - done)
    if revision != was.revision:
        partition, to_do = min(wanted, was.count), wanted
    elif was.count < wanted or (was.count == wanted and not partition):
        settled = done == groups.keys() and len(done) == wanted
        return replace(
            was, wanted=wanted, count=wanted, earlier_revision=revision if settled else was.earlier_revision
        )
    elif wanted != was.wanted:
        partition = min(partition, wanted + surge)
    else:
        unfinished = max(set(range(was.count)) - done, default=-1) + 1
        lowest = max(0, unfinished - (unavailable + was.count - wanted))
        # Each group that is down further on holds one replacement back, unless that one serves nothing.
        held_back = lowest + len(set(range(lowest)) - ready)
        serving = (index + 1 for index in ready & old if lowest <= index <= held_back)
        partition = min(partition, held_back, max(serving, default=lowest))
    extra = 0 if was.count < wanted else surge if to_do > surge else max(0, to_do - unavailable)
    return Rollout(revision, was.earlier_revision, wanted, wanted + extra, partition)


@dataclass(slots=True)
class Memory:
    """What the stand-in remembers of one set."""

    rollout: Rollout | None = None
    templates: dict[str, Object] = field(default_factory=dict)  # by revision
    workers_made: set[tuple[str | None, int]] = field(default_factory=set)  # the leader's uid, and an index


def to_delete(rollout: Rollout, groups: Mapping[int, Group]) -> Iterator[Object]:
    """Pods that have failed, leaders beyond the count, and the next leader to update."""
    for index, group in sorted(groups.items(), reverse=True):
        if index >= rollout.count:
            yield group.leader
        members = (group.leader, *group.workers.values())
        yield from (pod for pod in members if pod["status"].get("phase") == "Failed")
    for index in reversed(range(rollout.partition, rollout.count)):
        if index in groups and groups[index].revision != rollout.revision:
            yield groups[index].leader
            return
        if index not in groups or not _is_ready(groups[index].leader):
            return


def must_be_recreated(lws: Object, group: Group, memory: Memory) -> bool:
    """Whether one of its pods has restarted or been deleted, under a policy that recreates the group."""
    policy = lws["spec"]["leaderWorkerTemplate"].get("restartPolicy", "RecreateGroupOnPodRestart")
    lost = any((group.leader["metadata"]["uid"], index) in memory.workers_made for index in group.missing)
    broken = lost or any(map(_is_broken, (group.leader, *group.workers.values())))
    return broken and policy.startswith("RecreateGroup")


def to_create(lws: Object, rollout: Rollout, groups: Mapping[int, Group], memory: Memory) -> Iterator[Object]:
    """The missing leaders, and the missing workers of leaders that are staying."""
    waits_for_leader = lws["spec"].get("startupPolicy") == "LeaderReady"
    for index in range(rollout.count):
        group = groups.get(index)
        if group is None:
            revision = rollout.revision if index >= rollout.partition else rollout.earlier_revision
            yield objects.leader_pod(lws, memory.templates[revision], index)
        elif not is_going(group.leader) and not must_be_recreated(lws, group, memory):
            for worker in sorted(group.missing) if _is_ready(group.leader) or not waits_for_leader else ():
                yield objects.worker_pod(lws, memory.templates[group.revision], group.leader, worker)


def status_of(lws: Object, rollout: Rollout, groups: Mapping[int, Group]) -> Object:
    """The counts include surge groups and those being deleted. The conditions leave the surge out."""
    ready = {index for index, group in groups.items() if group.ready}
    updated = {index for index, group in groups.items() if group.revision == rollout.revision}
    wanted = set(range(rollout.wanted))
    if (wanted & groups.keys()) - updated:
        holding = ["UpdateInProgress", "Progressing"]
    else:
        holding = ["Available" if wanted <= ready else "Progressing"]
    generation = lws["metadata"]["generation"]
    earlier = {each["type"]: each for each in lws.get("status", {}).get("conditions", ())}

    def condition(kind: str) -> Object:
        status, (reason, message) = str(kind in holding), _CONDITIONS[kind]
        since = (
            earlier[kind]["lastTransitionTime"] if earlier.get(kind, {}).get("status") == status else now()
        )
        state = {"type": kind, "status": status, "reason": reason, "message": message}
        return {**state, "lastTransitionTime": since, "observedGeneration": generation}

    counts = {"replicas": len(groups), "readyReplicas": len(ready), "updatedReplicas": len(updated)}
    return {
        **{name: count for name, count in counts.items() if count},  # Go leaves zeros out
        "observedGeneration": generation,
        "hpaPodSelector": f"{objects.NAME_LABEL}={lws['metadata']['name']},{objects.WORKER_INDEX_LABEL}=0",
        "conditions": [condition(kind) for kind in dict.fromkeys((*earlier, *holding))],
    }
