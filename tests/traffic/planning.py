"""What `plimsoll plan` makes of a traffic block."""

from plimsoll.api.resource import Resource
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.pools import unlimited_pool
from plimsoll.cluster.view import ClusterView
from plimsoll.fleet.plan import plan_fleet
from plimsoll.preview.files import policy_of, with_model
from plimsoll.rollout.snapshot import Snapshot


def planned(model, gpu, slo, traffic):
    """The replica, how many of it, and the SLO, on an unlimited pool."""
    spec = {"model": model, "slo": slo, "traffic": traffic, "scaling": {"maxReplicas": 1000}}
    view = ClusterView([unlimited_pool(gpu)], Ledger())
    resource = Resource.from_object({"metadata": {"name": "trace"}, "spec": spec}, "default")
    snapshot = with_model(Snapshot(resource, view, policy_of(None)), {})
    outcome = plan_fleet([snapshot], view, explained=[resource.key]).outcomes[resource.key]
    assert outcome.plan, outcome.error or outcome.state
    return outcome.decision.chosen.sizing.replica, outcome.plan.replicas, resource.spec.slo.targets()
