"""What stands behind a model's one Service name: its servers, or a helper."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.kinds import DEPLOYMENT
from plimsoll.rollout.outcome import Outcome, reconciling, stalled
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload import objects
from plimsoll.workload.endpoint import caller_rule, has_own_key, ingress_rules
from plimsoll.workload.helpers import (
    Helper,
    HelperState,
    helper_metadata,
    helper_objects,
    helper_of,
    helper_selector,
)
from plimsoll.workload.names import server_selector
from plimsoll.workload.waker import waker_template


class Wanted(NamedTuple):
    """A helper that should run. It takes requests on the engine's port."""

    helper: Helper
    template: Object  # of its pods
    takes_traffic: bool  # as soon as one of its pods is ready
    more_objects: Sequence[Object] = ()  # with `helper_metadata`


def _wanted(snapshot: Snapshot) -> Iterator[Wanted]:
    """Of those that would take traffic, the first that is ready gets it. So the waker comes first."""
    spec, image = snapshot.resource.spec, snapshot.policy.waker_image
    if snapshot.sleep and image and not has_own_key(spec):
        yield Wanted(Helper.WAKER, waker_template(spec, image), takes_traffic=snapshot.sleep != "Awake")


def front(snapshot: Snapshot, wanted: Sequence[Wanted]) -> Helper | None:
    """The helper that the Service selects. With none ready, the servers are never the worse choice."""
    takers = (each.helper for each in wanted if each.takes_traffic)
    return next((each for each in takers if snapshot.helpers.get(each, HelperState()).ready), None)


def endpoint_objects(snapshot: Snapshot) -> Iterator[Object]:
    """The resource's Service, its helpers, and their NetworkPolicies if it asks for one."""
    resource, policy, wanted = snapshot.resource, snapshot.policy, list(_wanted(snapshot))
    chosen = front(snapshot, wanted)
    selector = helper_selector(resource.name, chosen) if chosen else server_selector(resource.name)
    yield objects.service(resource, selector)
    if asked := resource.spec.endpoint.network_policy:
        callers = caller_rule(asked, policy.operator_namespace, policy.scraper_namespaces)
        helpers = {each.helper: helper_selector(resource.name, each.helper) for each in wanted}
        rules = ingress_rules(resource.name, callers, helpers.values())
        yield objects.network_policy(resource, rules)
        for helper, labels in helpers.items():
            spec = {"podSelector": {"matchLabels": labels}, "policyTypes": ["Ingress"], "ingress": rules[1:]}
            yield objects.network_policy(resource, rules) | {
                "metadata": helper_metadata(resource, helper),
                "spec": spec,
            }
    for each in wanted:
        yield from each.more_objects
        yield from helper_objects(resource, each.helper, each.template)


def with_helpers_reported(snapshot: Snapshot, outcome: Outcome) -> Outcome:
    """A resource is not Ready while a helper of its has no ready pod."""
    deployments = (each["metadata"] for each in outcome.objects if each["kind"] == DEPLOYMENT.name)
    for metadata in deployments if outcome.state.kind == "Ready" else ():
        helper = helper_of(metadata["labels"])
        if helper is None or (state := snapshot.helpers.get(helper, HelperState())).ready:
            continue
        if state.failure:
            message = (
                f"the {helper} has no ready pod: {state.failure.rstrip('.')}. "
                f"See kubectl -n {metadata['namespace']} describe deployment {metadata['name']}"
            )
            return replace(outcome, state=stalled("HelperFailed", message))
        return replace(outcome, state=reconciling("HelperStarting", f"the {helper} has no ready pod yet"))
    return outcome
