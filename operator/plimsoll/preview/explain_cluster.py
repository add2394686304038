"""Explains a resource in the cluster. Its status is the truth; the rest of the cluster adds detail."""

import asyncio
import re
import time

from pydantic import ValidationError

from plimsoll.api.base import DNS_NAME_PATTERN
from plimsoll.api.kinds import INFERENCE_DEPLOYMENT
from plimsoll.api.resource import Resource
from plimsoll.arguments import check_namespace
from plimsoll.errors import PlimsollError
from plimsoll.explanation.assemble import Market, explain_status
from plimsoll.explanation.model import Explanations
from plimsoll.fleet.plan import plan_fleet
from plimsoll.kube.client import ApiError, Client
from plimsoll.manifests.inventory import Inventory
from plimsoll.planning.choice import Decision
from plimsoll.preview.cluster import ForbiddenError, read_cluster
from plimsoll.preview.explain_files import unknown_name
from plimsoll.preview.files import with_model
from plimsoll.rollout.policy import Policy


def explain_live(
    name: str, namespace: str | None, policy: Policy, context: str | None, market: Market
) -> Explanations:
    """It only reads."""
    resource = asyncio.run(_read_resource(name, namespace, context))
    decision, why_not, assumptions = None, "", list[str]()
    try:
        decision, assumptions = _decide_again(resource, policy, context)
    except ForbiddenError as error:
        why_not = f"you may not list {error.plural} across the cluster"
    except PlimsollError as error:
        why_not = f"it could not be sized again here ({error})"
    try:
        return Explanations(
            deployments=[explain_status(resource, decision, why_not, market)], assumptions=assumptions
        )
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise PlimsollError(
            f"status.{field} is not in this release's format: use the plimsoll of the operator's version"
        ) from None


def _decide_again(
    resource: Resource, policy: Policy, context: str | None
) -> tuple[Decision | None, list[str]]:
    cache, config_maps, assumptions = asyncio.run(read_cluster(Inventory(), [resource], context))
    snapshot = with_model(cache.snapshot(resource, policy, time.time()), config_maps)
    outcome = plan_fleet([snapshot], snapshot.view, explained=[resource.key]).outcomes[resource.key]
    if outcome.error:
        raise outcome.error
    if outcome.decision is None:
        raise PlimsollError(outcome.state.notice.message)
    return outcome.decision, assumptions


async def _read_resource(name: str, namespace: str | None, context: str | None) -> Resource:
    async with Client(context) as client:
        namespace = namespace or client.namespace()
        check_namespace(namespace)
        try:
            is_name = re.fullmatch(DNS_NAME_PATTERN, name)
            if is_name and (body := await client.get(INFERENCE_DEPLOYMENT.path(namespace, name))):
                return Resource.from_object(body)
            listed = await client.get(INFERENCE_DEPLOYMENT.path(namespace))
        except ApiError as error:
            fix = "check -n and --context, or explain a manifest with -f"
            raise PlimsollError(f"cannot read the cluster: {error}: {fix}") from None
    if listed is None:
        raise PlimsollError(
            "the cluster has no InferenceDeployment CRD: check --context, or explain a manifest with -f"
        )
    raise unknown_name(name, f"namespace {namespace}", [each["metadata"]["name"] for each in listed["items"]])
