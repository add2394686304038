"""Which resources of a namespace stand behind each shared name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from plimsoll.api.base import Object
from plimsoll.api.deployment import NetworkPolicySpec
from plimsoll.api.kinds import SERVICE
from plimsoll.api.resource import Key, Resource
from plimsoll.rollout.outcome import Notice, Outcome
from plimsoll.rollout.policy import Policy
from plimsoll.workload.endpoint.access import caller_rule
from plimsoll.workload.endpoint.shared_url import Member, deployment_name, name_holders, shared_objects
from plimsoll.workload.names import service_name
from plimsoll.workload.observed import Workload

_BESIDE_SERVICE = ("Deployment", "PodDisruptionBudget", "NetworkPolicy")


def shared_key(namespace: str) -> Key:
    """Stands for a resource as the parent of the namespace's shared objects. None can have this name."""
    return namespace, "/shared"


@dataclass(frozen=True, slots=True)
class SharedUrl:
    """The resources that ask for one name."""

    name: str
    members: Sequence[Member]  # the oldest first
    refused: Mapping[str, Notice]  # by resource

    def objects(self, policy: Policy) -> list[Object]:
        """It lets in the callers of the oldest member, whom every other member lets in too."""
        if not self.members:
            return []
        asked = _policy_of(self.members[0])
        callers = caller_rule(asked, policy.operator_namespace, policy.scraper_namespaces) if asked else None
        return shared_objects(self.name, self.members, callers, policy.proxy_image)


def shared_name_of(workloads: Sequence[Workload]) -> str | None:
    """By the newest spec that was carried out, so an edit that is refused takes no model away."""
    specs = [each.record.spec for each in workloads if each.record and each.record.spec]
    return (specs[-1].get("endpoint") or {}).get("sharedName") if specs else None


def member_of(resource: Resource, workloads: Sequence[Workload]) -> Member | None:
    """None if a later release recorded specs that this one cannot read."""
    recorded = [replace(resource, raw_spec=each.record.spec) for each in workloads if each.record]
    specs = [each.spec for each in recorded if each.is_valid]
    return Member(resource, specs) if specs else None


def share(
    name: str, asking: Iterable[Member], parents: Mapping[tuple[str, str, str], Key | None]
) -> SharedUrl:
    """The older resource wins every conflict. `parents` are of all objects that exist."""
    members, refused = list[Member](), {}
    for each in sorted(asking, key=lambda each: (each.resource.created, each.resource.name)):
        namespace, own_name = each.resource.key
        if parents.get((SERVICE.name, namespace, service_name(own_name))) != each.resource.key:
            continue  # nginx would not start without it
        if refusal := _clash(name, namespace, parents) or _conflict(each, members):
            refused[own_name] = refusal
        else:
            members.append(each)
    holders = name_holders(members)
    for index, each in enumerate(members):  # the model itself stays a member
        for adapter in (name for name in each.adapters if holders[name] != index):
            other = members[holders[adapter]].resource.name
            message = (
                f"{other} already serves the name {adapter} at the shared URL: rename this one's adapter"
            )
            refused[each.resource.name] = Notice("NotShared", message)
    return SharedUrl(name, members, refused)


def urls_of_files(planned: Sequence[tuple[Resource, Outcome]]) -> Iterator[SharedUrl]:
    """As they would stand in a cluster that held nothing else."""
    parents: dict[tuple[str, str, str], Key | None] = {}
    asking: dict[Key, list[Member]] = {}
    for resource, outcome in planned:
        for each in outcome.objects:
            parents[each["kind"], resource.namespace, each["metadata"]["name"]] = resource.key
        if outcome.objects and (name := resource.spec.endpoint.shared_name):
            asking.setdefault((resource.namespace, name), []).append(Member(resource, [resource.spec]))
    return (share(name, members, parents) for (_, name), members in asking.items())


def _policy_of(member: Member) -> NetworkPolicySpec | None:
    return member.specs[-1].endpoint.network_policy


def _clash(name: str, namespace: str, parents: Mapping[tuple[str, str, str], Key | None]) -> Notice | None:
    needed = [(SERVICE.name, name), *((kind, deployment_name(name)) for kind in _BESIDE_SERVICE)]
    for kind, taken in needed:
        if parents.get((kind, namespace, taken), shared_key(namespace)) != shared_key(namespace):
            return Notice(
                "NameClash", f"the {kind} {taken} exists already: choose another endpoint.sharedName"
            )
    return None


def _conflict(newcomer: Member, members: Sequence[Member]) -> Notice | None:
    for other in members:
        if same := sorted(newcomer.models.keys() & other.models.keys()):
            return Notice(
                "NotShared",
                f"{other.resource.name} already serves the name {same[0]} at the shared URL: give this one "
                "other model.servedNames",
            )
    if not members or (own := _policy_of(newcomer)) is None:
        return None
    shared = _policy_of(members[0])
    if shared and all(peer in own.allow_from for peer in shared.allow_from):
        return None
    return Notice(
        "NotShared",
        f"the shared URL lets in the callers of {members[0].resource.name}, its oldest model, and this one's "
        "endpoint.networkPolicy shuts some out: give both the same, or use another endpoint.sharedName",
    )
