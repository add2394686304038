"""What stands behind a model's one Service name: its servers, or a helper."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.kinds import DEPLOYMENT, NETWORK_POLICY
from plimsoll.planning.candidates import Candidate
from plimsoll.rollout.name_clash import is_taken
from plimsoll.rollout.outcome import Outcome, State, reconciling, stalled
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.sizing.prefix_cache import has_many_prefixes
from plimsoll.workload import objects
from plimsoll.workload.endpoint.access import caller_rule, ingress_rules
from plimsoll.workload.endpoint.gateway import proxy_peer
from plimsoll.workload.endpoint.helpers import (
    Helper,
    HelperState,
    helper_metadata,
    helper_name,
    helper_objects,
    helper_of,
    helper_selector,
)
from plimsoll.workload.endpoint.router import router_objects, router_template
from plimsoll.workload.endpoint.shared_url import deployment_name, shared_selector
from plimsoll.workload.endpoint.waker import waker_template
from plimsoll.workload.names import pod_selector, server_selector, service_name

_DISCOVERY_SECONDS = 60


class Wanted(NamedTuple):
    """A helper that should run. It takes requests on the engine's port."""

    helper: Helper
    template: Object  # of its pods
    takes_traffic: bool  # as soon as one of its pods is ready
    more_objects: Sequence[Object] = ()  # with `helper_metadata`


def is_unguarded(snapshot: Snapshot, helper: Helper) -> bool:
    """Whether its NetworkPolicy cannot be written, so that anybody could reach the model through it."""
    resource = snapshot.resource_in_force
    name = helper_name(resource.name, helper)
    return bool(resource.spec.endpoint.network_policy) and is_taken(snapshot, NETWORK_POLICY.name, name)


def still_needs_router(snapshot: Snapshot, chosen: Candidate) -> bool:
    """One that has the traffic keeps it until the replicas serve that make up for its prefix hits."""
    if snapshot.front is not Helper.ROUTER or not has_many_prefixes(chosen.request.demand.mix):
        return False
    serving, siblings = len(snapshot.in_service(*snapshot.workloads)), snapshot.siblings
    if siblings:
        return serving + siblings.serving < siblings.allotted.wanted
    return serving < chosen.wanted_replicas


def _wanted(snapshot: Snapshot, keeps_router: bool) -> Iterator[Wanted]:
    """Of those that would take traffic, the first that is ready gets it. So the waker comes first."""
    spec, image = snapshot.resource.spec, snapshot.policy.waker_image
    if snapshot.sleep and image:
        # A pool's template may add to the variables, and only a workload shows that.
        pods = [each.pod_spec for each, _ in snapshot.planned[-1:]]
        template = waker_template(spec, image, *pods)
        yield Wanted(Helper.WAKER, template, takes_traffic=snapshot.sleep != "Awake")
    resource, policy = snapshot.resource, snapshot.policy
    is_routed = spec.endpoint.routing == "CacheAware" or keeps_router
    if is_routed and snapshot.sleep != "Asleep":  # it would never be ready
        template = router_template(resource, policy.router_image, policy.proxy_image)
        yield Wanted(Helper.ROUTER, template, takes_traffic=True, more_objects=router_objects(resource))


def front(snapshot: Snapshot, wanted: Sequence[Wanted]) -> Helper | None:
    """The helper that the Service selects. With none ready, the servers are never the worse choice."""
    takers = (
        each.helper for each in wanted if each.takes_traffic and not is_unguarded(snapshot, each.helper)
    )
    if snapshot.is_timeless:  # files show the model as it stands once all has started
        return next((each for each in takers if each == Helper.ROUTER), None)
    return next((each for each in takers if snapshot.helpers.get(each, HelperState()).ready), None)


def _shared_name(snapshot: Snapshot) -> str | None:
    if snapshot.is_timeless:
        return snapshot.resource.spec.endpoint.shared_name
    return snapshot.sharing.name if snapshot.sharing and snapshot.sharing.is_member else None


def endpoint_objects(snapshot: Snapshot, *, keeps_router: bool = False) -> Iterator[Object]:
    """The resource's Service, its helpers, and their NetworkPolicies if it asks for one."""
    resource, policy, wanted = snapshot.resource, snapshot.policy, list(_wanted(snapshot, keeps_router))
    chosen = front(snapshot, wanted)
    selector = helper_selector(resource.name, chosen) if chosen else server_selector(resource.name)
    yield objects.service(resource, selector)
    if asked := resource.spec.endpoint.network_policy:
        callers = caller_rule(asked, policy.operator_namespace, policy.scraper_namespaces)
        if gateway := resource.spec.endpoint.gateway:
            callers["from"].append(proxy_peer(resource, gateway))
        picker = [Helper.PICKER] * snapshot.wants_picker
        there = sorted(
            {*(each.helper for each in wanted), *picker, *snapshot.helpers}
        )  # some may be draining
        helpers = {each: helper_selector(resource.name, each) for each in there}
        shared = [shared_selector(name)] if (name := _shared_name(snapshot)) else []
        guarded = [labels for helper, labels in helpers.items() if not is_unguarded(snapshot, helper)]
        rules = ingress_rules(resource.name, callers, [*guarded, *shared])
        metadata = objects.owned_metadata(resource, service_name(resource.name))
        yield objects.network_policy(metadata, pod_selector(resource.name), rules)
        for helper, labels in helpers.items():
            if helper is not Helper.PICKER:  # which has other ports, and a policy of its own
                yield objects.network_policy(helper_metadata(resource, helper), labels, rules[1:])
    if Helper.ROUTER in snapshot.helpers and all(each.helper != Helper.ROUTER for each in wanted):
        yield from router_objects(resource)
    for each in wanted:
        yield from each.more_objects
        yield from helper_objects(resource, each.helper, each.template)


def with_helpers_reported(snapshot: Snapshot, outcome: Outcome) -> Outcome:
    """A resource is not Ready while a helper of its, or its shared URL, lacks pods or cannot start any."""
    if outcome.state.kind != "Ready" or snapshot.resource.is_paused:
        return outcome
    serving_since = min((pod.ready_at or 0 for pod in snapshot.pods if pod.serves), default=None)
    for metadata in (each["metadata"] for each in outcome.objects if each["kind"] == DEPLOYMENT.name):
        helper = helper_of(metadata["labels"])
        if helper is None or (pods := snapshot.helpers.get(helper, HelperState())).is_well:
            continue
        if helper == Helper.ROUTER and not pods.ready:  # it is ready only once a replica is, however late
            if serving_since is None:
                continue
            if pods.is_late and snapshot.now < (due := serving_since + _DISCOVERY_SECONDS):
                pods, outcome = HelperState(), replace(outcome, wake_at=min(due, outcome.wake_at or due))
        return replace(outcome, state=_without_pods(snapshot, helper, metadata["name"], pods))
    if sharing := snapshot.sharing:
        if sharing.refusal:
            return replace(outcome, state=State("Stalled", sharing.refusal))
        if not sharing.pods.is_well:
            state = _without_pods(snapshot, "shared URL", deployment_name(sharing.name), sharing.pods)
            return replace(outcome, state=state)
    return outcome


def _without_pods(snapshot: Snapshot, what: str, deployment: str, pods: HelperState) -> State:
    if not pods.failure:
        return reconciling("HelperStarting", f"the {what} has no ready pod yet")
    trouble = "cannot start new pods, so its old ones serve as they are" if pods.ready else "has no ready pod"
    return stalled(
        "HelperFailed",
        f"the {what} {trouble}: {pods.failure.rstrip('.')}. "
        f"See kubectl -n {snapshot.resource.namespace} describe deployment {deployment}",
    )
