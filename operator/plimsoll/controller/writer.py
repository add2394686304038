"""Every write to the API server. Each is made only on a difference, and carries a precondition."""

import logging
from collections.abc import Mapping, Sequence

from plimsoll.api.base import Object
from plimsoll.api.hashing import short_hash
from plimsoll.api.kinds import (
    CLAIM_TEMPLATE,
    CONFIG_MAP,
    DEPLOYMENT,
    EVENT,
    HTTP_ROUTE,
    INFERENCE_DEPLOYMENT,
    NETWORK_POLICY,
    POD,
    Kind,
)
from plimsoll.api.names import HELPER_LABEL, MANAGER
from plimsoll.api.resource import Key, Resource
from plimsoll.api.units import timestamp
from plimsoll.controller.cache.children import CHILD_KINDS, Child, content_of, spec_version_of
from plimsoll.controller.cache.cluster import Cache
from plimsoll.errors import PlimsollError
from plimsoll.kube.client import ApiError, Client
from plimsoll.kube.list_watch import Ref
from plimsoll.rollout.drift import covers
from plimsoll.rollout.outcome import Notice, Outcome
from plimsoll.workload.endpoint.gateway import is_for_gateway
from plimsoll.workload.endpoint.waker import BRIEFING_ANNOTATION
from plimsoll.workload.names import owner_for
from plimsoll.workload.observed import DELETION_COST_ANNOTATION

_MAX_EVENT_CHARACTERS = 1024
_BEFORE_PODS = (
    NETWORK_POLICY.name,
    CLAIM_TEMPLATE.name,
    CONFIG_MAP.name,
)  # so that none starts unguarded, or waits

_logger = logging.getLogger(__name__)


class RejectedError(PlimsollError):
    """The API server refused an object for what is in it."""

    reason = "Rejected"


class StaleError(Exception):
    """The cache was behind. It is catching up, so the reconcile is simply tried again."""


class Writer:
    """Carries out outcomes, and feeds what comes back into the cache."""

    def __init__(self, client: Client, cache: Cache) -> None:
        self._client, self._cache = client, cache
        # By resource and object: a digest of what we last applied, and its version if admission altered it.
        self._applied: dict[Key, dict[tuple[str, str], tuple[str, str | None]]] = {}
        self._warned: dict[Key, tuple[int, Sequence[Notice]]] = {}  # by the last try, with the generation

    def forget(self, key: Key) -> None:
        """The resource is gone."""
        self._applied.pop(key, None)
        self._warned.pop(key, None)

    def _live(self, desired: Object) -> Child | None:
        metadata = desired["metadata"]
        return self._cache.children.get(CHILD_KINDS[desired["kind"]], metadata["namespace"], metadata["name"])

    async def carry_out(self, resource: Resource, outcome: Outcome, now: float) -> RejectedError | None:
        """What should exist is written first. The rest of the inventory goes last.

        Returns the first refusal of an object that only a Gateway needs, which stops nothing else.
        """
        # What was decided from is what the preconditions name, whatever arrives during the writes.
        wanted = [(desired, self._live(desired)) for desired in outcome.objects]
        wanted.sort(key=lambda pair: _turn(*pair))
        refusal = None
        others = dict(self._cache.children.inventory(resource.key))
        if any(live is None for _, live in wanted):
            await self._confirm_exists(resource)
        for desired, live in wanted:
            others.pop((CHILD_KINDS[desired["kind"]], desired["metadata"]["name"]), None)
            try:
                repair = await self._apply(resource, desired, live)
            except RejectedError as error:
                if not is_for_gateway(desired):
                    raise
                refusal = refusal or error
                continue
            # At once: if a later write fails, the next try finds this one made and has nothing to tell.
            if desired is outcome.objects[0]:
                await self.events(resource, "Normal", outcome.events, now)
                await self._warn(resource, outcome.warnings, now)
            if repair:
                await self.events(resource, "Normal", [repair], now)
        if not wanted:
            await self.events(resource, "Normal", outcome.events, now)
        await self._prepare_handover(resource, outcome)
        await self._brief_wakers(resource, outcome.briefings)
        if outcome.kept is not None:
            await self._prune(resource, others, outcome.kept)
        if outcome.seed_replicas is not None:
            await self._seed_replicas(resource, outcome.seed_replicas)
        return refusal

    async def keep(self, parent: Resource, objects: Sequence[Object]) -> None:
        """For objects that several resources own, and `parent` stands for. One refusal stops no other."""
        others, refusals = dict(self._cache.children.inventory(parent.key)), []
        for desired, live in [(each, self._live(each)) for each in objects]:
            others.pop((CHILD_KINDS[desired["kind"]], desired["metadata"]["name"]), None)
            try:
                await self._apply(parent, desired, live)
            except RejectedError as error:
                if desired["kind"] == NETWORK_POLICY.name:  # so that no pod starts unguarded
                    raise
                refusals.append(error)
        await self._prune(parent, others, {})
        if refusals:
            raise refusals[0]

    async def _prepare_handover(self, resource: Resource, outcome: Outcome) -> None:
        pods = self._cache.pods.get(owner_for(resource.key), {}).values()
        known = {pod.name: pod.node or pod.nominated_node for pod in pods}
        for name, node in outcome.nominations.items():
            if known.get(name) != node:
                await self._patch_pod(
                    POD.path(resource.namespace, name, "status"), {"status": {"nominatedNodeName": node}}
                )
        for name in outcome.first_to_go:
            mark = {"metadata": {"annotations": {DELETION_COST_ANNOTATION: "-1000"}}}
            await self._patch_pod(POD.path(resource.namespace, name), mark)

    async def _brief_wakers(self, resource: Resource, briefings: Mapping[str, str]) -> None:
        for name, briefing in briefings.items():
            patch = {"metadata": {"annotations": {BRIEFING_ANNOTATION: briefing}}}
            await self._patch_pod(POD.path(resource.namespace, name), patch)

    async def _patch_pod(self, path: str, patch: Object) -> None:
        try:
            self._cache.mirrors[POD].observe(await self._client.merge(path, patch))
        except ApiError as error:
            if error.status == 403:
                raise RejectedError(
                    f"rollouts and wakers need the right to patch pods and pods/status: {error}"
                ) from None
            if error.status == 422:  # it has been bound meanwhile
                raise StaleError from None
            raise

    async def _prune(
        self, resource: Resource, others: Mapping[tuple[Kind, str], Child], kept: Mapping[str, int]
    ) -> None:
        workloads = self._cache.children.workloads(resource.key)
        has_adapters = any(each.record and each.record.adapters for each in workloads)
        for (kind, name), live in others.items():
            if live.deleting or (kind == CONFIG_MAP and has_adapters):
                continue
            if not (live.workload and name in kept):
                await self._delete(resource, kind, name, live)
            elif live.workload.replicas != kept[name]:
                patch = {"metadata": _preconditions(live), "spec": {"replicas": kept[name]}}
                self._applied.get(resource.key, {}).pop((kind.name, name), None)
                self._cache.mirrors[kind].observe(
                    await self._client.merge(kind.path(resource.namespace, name), patch)
                )

    async def _warn(self, resource: Resource, warnings: Sequence[Notice], now: float) -> None:
        """Once, although a move's warning comes up again until the old workload has been shrunk."""
        warned = (resource.generation, warnings)
        if self._warned.pop(resource.key, None) != warned:
            await self.events(resource, "Warning", warnings, now)
        if warnings:
            self._warned[resource.key] = warned

    async def _seed_replicas(self, resource: Resource, replicas: int) -> None:
        """Once, and never over a count that somebody has set meanwhile."""
        if self._cache.resources.get(resource.key) != resource:
            raise StaleError
        mirror, path = self._cache.mirrors[INFERENCE_DEPLOYMENT], INFERENCE_DEPLOYMENT.path(*resource.key)
        version = mirror.version_of(Ref(*resource.key, resource.uid))
        await self._client.merge(
            f"{path}/scale", {"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}}
        )

    async def _confirm_exists(self, resource: Resource) -> None:
        """A child also goes because its owner went, and that news may reach us second."""
        live = await self._client.get(INFERENCE_DEPLOYMENT.path(*resource.key))
        mirror = self._cache.mirrors[INFERENCE_DEPLOYMENT]
        if live is None or live["metadata"]["uid"] != resource.uid:
            mirror.forget(Ref(*resource.key, resource.uid))
            raise StaleError
        mirror.observe(live)
        if "deletionTimestamp" in live["metadata"]:
            raise StaleError

    async def _apply(self, resource: Resource, desired: Object, live: Child | None) -> Notice | None:
        kind, name = CHILD_KINDS[desired["kind"]], desired["metadata"]["name"]
        content = {"metadata": desired["metadata"], **content_of(desired)}
        if live and (live.deleting or covers(live.body, content)):
            return None
        applied, digest = self._applied.setdefault(resource.key, {}), short_hash(content)
        last_digest, altered_version = applied.get((kind.name, name), (None, None))
        if live and (last_digest, altered_version) == (digest, live.spec_version):
            return None  # a mutating webhook has the last word, and we do not fight it
        is_unwatched = kind == CONFIG_MAP  # its data is read once for each version
        if (
            live
            and is_unwatched
            and covers(await self._client.get(kind.path(resource.namespace, name)), content)
        ):
            applied[kind.name, name] = (digest, live.spec_version)
            return None
        if live and kind == CLAIM_TEMPLATE and not covers(live.body, {"spec": desired["spec"]}):
            await self._delete(resource, kind, name, live)  # its spec is immutable; claims made from it stay
            live = None
        if live:
            desired = desired | {"metadata": desired["metadata"] | _preconditions(live)}
        try:
            stored = await self._client.apply(
                kind.path(resource.namespace, name), desired, force=live is not None
            )
        except ApiError as error:
            if error.status in (400, 403, 413, 422) or "failed to create typed patch" in str(error):
                if "uid mismatch" in str(error) or "metadata.uid" in str(error):
                    raise StaleError from None
                raise RejectedError(f"the API server refused the {kind.name} {name}: {error}") from None
            raise
        version = spec_version_of(stored)
        applied[kind.name, name] = (digest, None if covers(stored, content) and not is_unwatched else version)
        self._cache.mirrors[kind].observe(stored)
        if last_digest != digest:
            return None
        return Notice(
            "Repaired",
            f"The {kind.name} {name} was {'edited' if live else 'deleted'}, and has been restored.",
        )

    async def _delete(self, resource: Resource, kind: Kind, name: str, live: Child) -> None:
        """A helper stays in sight until its pods have drained, as they need its other objects until then."""
        lingers = live.body is not None and HELPER_LABEL in live.body["metadata"].get("labels", ())
        policy = "Foreground" if lingers and kind == DEPLOYMENT else "Background"
        options = {"propagationPolicy": policy, "preconditions": _preconditions(live)}
        left = await self._client.request("DELETE", kind.path(resource.namespace, name), body=options)
        if policy == "Foreground":
            self._cache.mirrors[kind].observe(left)
        else:
            self._cache.mirrors[kind].forget(Ref(resource.namespace, name, live.uid))
        self._applied.get(resource.key, {}).pop((kind.name, name), None)

    async def status(self, kind: Kind, ref: Ref, status: Object) -> None:
        """Replaces the whole status, of this very object and no namesake."""
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": ref.uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        headers = {"Content-Type": "application/json-patch+json"}
        path = kind.path(ref.namespace, ref.name, "status")
        stored = await self._client.request(
            "PATCH", path, {"fieldManager": MANAGER}, body=patch, headers=headers
        )
        self._cache.mirrors[kind].observe(stored)

    async def events(self, resource: Resource, kind: str, notices: Sequence[Notice], now: float) -> None:
        """Events are a courtesy: one that fails is logged, and fails nothing else."""
        about = {"apiVersion": INFERENCE_DEPLOYMENT.api_version, "kind": INFERENCE_DEPLOYMENT.name}
        for notice in notices:
            _logger.info("%s/%s: %s: %s", *resource.key, *notice)
            event = {
                "metadata": {"generateName": f"{resource.name[:200].rstrip('.-')}-"},
                "involvedObject": about
                | {"namespace": resource.namespace, "name": resource.name, "uid": resource.uid},
                "type": kind,
                "reason": notice.reason,
                "message": notice.message[:_MAX_EVENT_CHARACTERS],
                "source": {"component": MANAGER},
                "firstTimestamp": timestamp(now),
                "lastTimestamp": timestamp(now),
                "count": 1,
            }
            try:
                await self._client.request("POST", EVENT.path(resource.namespace), body=event)
            except ApiError as error:
                _logger.warning("%s/%s: an Event was lost: %s", *resource.key, error)


def _turn(desired: Object, live: Child | None) -> int:
    """A backend loses its weight before it loses its pods, and a new route follows its Service."""
    if desired["kind"] in _BEFORE_PODS:
        return 0
    if desired["kind"] == HTTP_ROUTE.name and live is None:
        return 3
    return 1 if is_for_gateway(desired) else 2


def _preconditions(live: Child) -> Object:
    return {"uid": live.uid, "resourceVersion": live.version}
