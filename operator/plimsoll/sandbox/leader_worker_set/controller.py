"""The stand-in's loop. Watches only wake it: each pass reads afresh, so it never acts on a stale cache."""

import asyncio
import logging

from plimsoll.api.base import Object
from plimsoll.api.kinds import EVENT, LEADER_WORKER_SET, POD, SERVICE, Kind
from plimsoll.sandbox.leader_worker_set import groups, objects
from plimsoll.sandbox.leader_worker_set.objects import CRD_NAME, NAME_LABEL, owner_uid
from plimsoll.sandbox.patient_api import PatientApi

_CRD = Kind("CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions")
_RETRY_SECONDS = 1

_logger = logging.getLogger(__name__)


class LeaderWorkerSets:
    """Until the CRD is installed, this is one idle watch."""

    def __init__(self, api: PatientApi) -> None:
        self._api = api
        self._woken = asyncio.Event()
        self._watches: list[asyncio.Task[None]] = []
        self._memories: dict[str, groups.Memory] = {}  # by uid
        self._retry: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        """Run for ever."""
        ours = {"fieldSelector": f"metadata.name={CRD_NAME}"}
        watch = self._api.follow(_CRD, ours, self._crd_changed, self._crd_deleted)
        await asyncio.gather(watch, self._work())

    def _wake(self, _: object = None) -> None:
        self._woken.set()

    def _wake_later(self) -> None:
        if self._retry:
            self._retry.cancel()
        self._retry = asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._wake)

    def _crd_changed(self, crd: Object) -> None:
        conditions = {(each["type"], each["status"]) for each in crd["status"].get("conditions") or ()}
        if ("Established", "True") in conditions and not self._watches:
            self._watches = [
                asyncio.create_task(self._api.follow(kind, query, self._wake, self._wake))
                for kind, query in ((LEADER_WORKER_SET, {}), (POD, {"labelSelector": NAME_LABEL}))
            ]

    def _crd_deleted(self, _: Object) -> None:
        while self._watches:
            self._watches.pop().cancel()
        self._wake()

    async def _work(self) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            sets = await self._api.get(LEADER_WORKER_SET.path())
            pods = await self._api.get(f"{POD.path()}?labelSelector={NAME_LABEL}")
            live = {each["metadata"]["uid"]: each for each in sets.get("items", ())}
            for uid in self._memories.keys() - live.keys():
                await self._collect(uid, pods["items"])
            for lws in live.values():
                try:
                    if not groups.is_going(lws):
                        await self._reconcile(lws, pods["items"])
                except (LookupError, TypeError, ValueError, AttributeError) as error:
                    # The minimal CRD admits anything, and one bad set must not stop the rest.
                    _logger.warning("cannot run the LeaderWorkerSet %s: %r", lws["metadata"]["name"], error)

    async def _collect(self, uid: str, pods: list[Object]) -> None:
        """The garbage collector would do this, but takes up to 30 s to notice a new kind."""
        del self._memories[uid]
        services = await self._api.get(SERVICE.path())
        for kind, items in ((SERVICE, services["items"]), (POD, pods)):
            for item in items:
                if owner_uid(item) == uid:
                    await self._delete(kind, item)

    async def _reconcile(self, lws: Object, pods: list[Object]) -> None:
        name, namespace, uid = (lws["metadata"][key] for key in ("name", "namespace", "uid"))
        if uid not in self._memories:
            self._memories[uid] = groups.Memory()
        memory, found = self._memories[uid], groups.groups_of(lws, pods)
        if not found:  # like the real one, it leaves alone a Service that has the name already
            await self._api.send("POST", SERVICE.path(namespace), objects.headless_service(lws))
        rollout = groups.advance(memory.rollout, lws, found)
        if rollout != memory.rollout:
            self._wake()
        memory.rollout = rollout
        memory.templates[rollout.revision] = lws["spec"]["leaderWorkerTemplate"]
        for group in found.values():
            if groups.must_be_recreated(lws, group, memory):
                await self._delete(POD, group.leader, "Foreground")
        for pod in groups.to_delete(rollout, found):
            await self._delete(POD, pod)
        for pod in list(groups.to_create(lws, rollout, found, memory)):
            await self._create(pod, memory)
        if (status := groups.status_of(lws, rollout, found)) != lws.get("status"):
            path = LEADER_WORKER_SET.path(namespace, name, "status")
            await self._api.send("PUT", path, {**lws, "status": status})

    async def _create(self, pod: Object, memory: groups.Memory) -> None:
        namespace = pod["metadata"]["namespace"]
        refusal = await self._api.send("POST", POD.path(namespace), pod)
        if refusal is None:
            memory.workers_made.add(
                (owner_uid(pod), int(pod["metadata"]["labels"][objects.WORKER_INDEX_LABEL]))
            )
            return
        self._wake_later()
        if refusal.status != 409:  # which only says that an earlier pod of this name has yet to go
            await self._api.send("POST", EVENT.path(namespace), objects.refusal_event(pod, str(refusal)))

    async def _delete(self, kind: Kind, item: Object, propagation: str = "Background") -> None:
        if not groups.is_going(item):
            metadata = item["metadata"]
            path = kind.path(metadata["namespace"], metadata["name"])
            options = {"propagationPolicy": propagation, "preconditions": {"uid": metadata["uid"]}}
            await self._api.send("DELETE", path, options)
