"""Replicas that span nodes: their pods as one, and what their workload does not tell of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from plimsoll.workload.observed import EnginePod, Workload

_CREATION_SECONDS = 120  # a group's pods are made within seconds, or something refuses them


def as_replicas(pods: Iterable[EnginePod], workloads: Iterable[Workload]) -> list[EnginePod]:
    """One for each replica, by name. A group is ready, or has a node, only when all its pods do."""
    sizes = {each.workload_id: each.pods_per_replica for each in workloads}
    replicas, groups = [], defaultdict(list)
    for pod in pods:
        if pod.index is None:
            replicas.append(pod)
        else:
            groups[pod.workload_id, pod.index].append(pod)
    replicas += [_as_one(members, sizes.get(workload_id, 1)) for (workload_id, _), members in groups.items()]
    return sorted(replicas, key=lambda pod: pod.name)


def _as_one(members: list[EnginePod], size: int) -> EnginePod:
    members.sort(key=lambda pod: (pod.is_worker, pod.name))
    first = members[0]
    is_whole = len(members) >= size and not any(pod.terminating for pod in members[1:])
    return replace(
        first,
        node=first.node if is_whole and all(pod.node for pod in members) else None,
        ready=is_whole and all(pod.ready for pod in members),
        started=is_whole and first.started and all(pod.ready or pod.started for pod in members),
        terminating=first.terminating or first.is_worker,  # workers go with their leader
        unschedulable=next((pod.unschedulable for pod in members if pod.unschedulable is not None), None),
        lacks_room=all(pod.lacks_room for pod in members if not pod.node)
        and any(pod.lacks_room for pod in members),
        members=tuple(members),
    )


@dataclass
class MultiNodeHistory:
    """One resource's. A crashed group is deleted at once, and a refused pod shows in no status."""

    _crashes: dict[tuple[str, str], EnginePod] = field(default_factory=dict)  # by pod name and template
    _short_since: dict[str, float] = field(default_factory=dict)  # by workload

    def take_in(self, old: EnginePod | None, new: EnginePod) -> None:
        """Hears of a change to one of a group's pods."""
        known = self._crashes.get(key := (new.name, new.template_hash))
        if new.exit_reason and (new.restarts or not new.terminating):
            count = known.restarts + (known.uid != new.uid) if known else 1
            # A moment's back-off must not be remembered as a loop: a rank exits when another's node goes.
            self._crashes[key] = replace(
                new, ready=False, terminating=False, restarts=max(count, new.restarts), waiting_reason=None
            )
        elif new.serves and not new.is_worker and not (old and old.ready):
            crashes = self._crashes.items()
            self._crashes = {
                k: pod for k, pod in crashes if (pod.workload_id, pod.index) != (new.workload_id, new.index)
            }

    def crashes(self, workloads: Iterable[Workload]) -> list[EnginePod]:
        """Each pod's last crash since its group served, with the count of them as its restarts."""
        wanted = {(each.workload_id, each.template_hash): each for each in workloads}
        self._crashes = {
            key: pod
            for key, pod in self._crashes.items()
            if (workload := wanted.get((pod.workload_id, pod.template_hash)))
            and (pod.index or 0) < workload.replicas
        }
        return list(self._crashes.values())

    def with_refusals(
        self, workloads: Sequence[Workload], pod_counts: Mapping[str, int], now: float
    ) -> list[Workload]:
        """The workloads, with a `creation_failure` on each that has lacked pods for too long."""
        self._short_since = {
            each.name: self._short_since.get(each.name, now)
            for each in workloads
            if each.pods_per_replica > 1
            and pod_counts.get(each.workload_id, 0) < each.replicas * each.pods_per_replica
        }
        return [
            _refused(each, pod_counts.get(each.workload_id, 0))
            if now >= self._short_since.get(each.name, now) + _CREATION_SECONDS
            else each
            for each in workloads
        ]

    def next_change(self, now: float) -> float | None:
        """When a workload that lacks pods will have lacked them for too long."""
        times = (since + _CREATION_SECONDS for since in self._short_since.values())
        return min((time for time in times if time > now), default=None)


def _refused(workload: Workload, pods: int) -> Workload:
    wanted = workload.replicas * workload.pods_per_replica
    failure = (
        f"The {workload.kind.api.name} {workload.name} has {pods} of its {wanted} pods: "
        "check that its controller runs, and read the events of its StatefulSets for a quota or a policy"
    )
    return replace(workload, creation_failure=failure, created_pods=pods)
