"""The stand-in kubelet: one process that runs the pods of every simulated Node, and splits the load."""

import asyncio
import json
import logging
import resource
import ssl
import sys
from collections import defaultdict
from collections.abc import Coroutine
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from plimsoll.api.base import Object
from plimsoll.api.kinds import INFERENCE_DEPLOYMENT, NODE, POD
from plimsoll.api.names import ENGINE_CONTAINER, RESOURCE_ANNOTATION, SHARED_LABEL
from plimsoll.kube.client import Access, Client
from plimsoll.sandbox import controls
from plimsoll.sandbox.leader_worker_set.controller import LeaderWorkerSets
from plimsoll.sandbox.network import Addresses, Listener
from plimsoll.sandbox.patient_api import PatientApi
from plimsoll.sandbox.pods.container import Image
from plimsoll.sandbox.pods.lifecycle import Pod, Runtime, SimulatedNode
from plimsoll.sandbox.pods.proxy import ProxyPod
from plimsoll.sandbox.pods.ranks import Rank
from plimsoll.sandbox.pods.real import RealPod
from plimsoll.sandbox.pods.simulated import SimulatedPod
from plimsoll.sandbox.pods.waker import RealWakerPod, is_waker
from plimsoll.sandbox.services import Services
from plimsoll.sandbox.stand_in.dcgm import exporter_pod
from plimsoll.sandbox.stand_in.engine import declared_traffic
from plimsoll.workload.endpoint.helpers import Helper, helper_of

_Key = tuple[str, str]  # namespace, name
_logger = logging.getLogger(__name__)


def _key(item: Object) -> _Key:
    return item["metadata"]["namespace"], item["metadata"]["name"]


class Kubelet:
    """Follows Nodes, Pods and InferenceDeployments. Any of them may be seen first."""

    def __init__(self, api: PatientApi, settings: Object) -> None:
        self._api = api
        self._addresses = Addresses(settings["subnet"])
        self._runtime = Runtime(
            api,
            self._addresses,
            settings["load_seconds"],
            settings["drain_seconds"],
            self._serving_changed,
            Path(settings["folder"]),
        )
        self._image = Image(**settings["image"]) if settings["image"] else None
        self._services, self._api_url = Services(api, self._addresses), Access(*settings["access"]).server
        self._followers: dict[SimulatedPod, Rank] = {}
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(Access(*settings["access"]).certificate_file, settings["key"])
        self._nodes: dict[str, tuple[SimulatedNode, asyncio.Task[None]]] = {}
        self._departed_nodes: set[str] = set()
        self._bound: defaultdict[str, dict[_Key, Object]] = defaultdict(dict)  # by node name
        self._pods: dict[_Key, tuple[Pod, asyncio.Task[None]]] = {}
        self._resources: dict[_Key, Object] = {}
        self._serving: defaultdict[_Key, set[Pod]] = defaultdict(set)  # by resource
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self) -> None:
        """Run for ever."""
        simulated = {"labelSelector": f"{controls.SIMULATED_LABEL}=true"}
        bound = {"fieldSelector": "spec.nodeName!="}
        await asyncio.gather(
            self._api.follow(NODE, simulated, self._node_changed, self._node_deleted),
            self._api.follow(POD, bound, self._pod_changed, self._pod_deleted),
            self._api.follow(INFERENCE_DEPLOYMENT, {}, self._resource_changed, self._resource_deleted),
        )

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        def finished(task: asyncio.Task[Any]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception():
                _logger.error("a simulation task failed", exc_info=task.exception())

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)
        return task

    def _node_changed(self, manifest: Object) -> None:
        name = manifest["metadata"]["name"]
        if name in self._nodes:
            node = self._nodes[name][0]
            switched = _wants_exporter(node.manifest) != _wants_exporter(manifest)
            node.manifest = manifest
            if switched:
                self._spawn(self._switch_exporter(node))
        else:
            node = SimulatedNode(manifest, self._addresses.take())
            self._nodes[name] = node, self._spawn(self._run_node(node))
            self._departed_nodes.discard(name)
        for pod in list(self._bound[name].values()):
            self._pod_changed(pod)

    def _node_deleted(self, manifest: Object) -> None:
        node, task = self._nodes.pop(manifest["metadata"]["name"])
        task.cancel()
        self._addresses.give_back(node.address)
        self._departed_nodes.add(node.name)
        for key, pod in self._bound[node.name].items():
            self._stop_pod(key)
            self._spawn(self._delete_pod(pod))

    async def _run_node(self, node: SimulatedNode) -> None:
        async with Listener(partial(self._container_log, node), node.address, 0, self._tls) as listener:
            await self._switch_exporter(node)
            status = {
                "addresses": [{"type": "InternalIP", "address": node.address}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.port}},
            }
            await self._api.send("PATCH", NODE.path("", node.name, "status"), {"status": status})
            await asyncio.Event().wait()

    async def _switch_exporter(self, node: SimulatedNode) -> None:
        pod = exporter_pod(node.name)
        pods = POD.path(controls.DCGM_NAMESPACE)
        # This also clears the pod of an earlier Node of the same name.
        await self._api.send("DELETE", f"{pods}/{pod['metadata']['name']}", {"gracePeriodSeconds": 0})
        if _wants_exporter(node.manifest):
            await self._api.send("POST", pods, pod)

    def _pod_changed(self, manifest: Object) -> None:
        key, node_name = _key(manifest), manifest["spec"]["nodeName"]
        self._bound[node_name][key] = manifest
        if manifest["status"].get("phase") in ("Succeeded", "Failed"):
            self._stop_pod(key)
        elif key in self._pods:
            self._pods[key][0].update(manifest)
        elif node_name in self._nodes:
            pod = self._new_pod(manifest, self._nodes[node_name][0])
            self._pods[key] = pod, self._spawn(pod.run())
        elif node_name in self._departed_nodes:
            self._spawn(self._delete_if_node_is_gone(manifest))

    def _new_pod(self, manifest: Object, node: SimulatedNode) -> Pod:
        if is_waker(manifest):
            return RealWakerPod(manifest, node, self._runtime)
        if _is_proxy(manifest):
            return ProxyPod(manifest, node, self._runtime, self._services, self._api_url)
        is_vllm = any(each["name"] == ENGINE_CONTAINER for each in manifest["spec"]["containers"])
        if self._image and is_vllm and controls.annotation(controls.ENGINE, manifest) != "simulated":
            return RealPod(manifest, node, self._runtime, self._image)
        return SimulatedPod(manifest, node, self._runtime, self._followers)

    def _pod_deleted(self, manifest: Object) -> None:
        self._bound[manifest["spec"]["nodeName"]].pop(_key(manifest), None)
        self._stop_pod(_key(manifest))

    def _stop_pod(self, key: _Key) -> None:
        if key in self._pods:
            pod, task = self._pods.pop(key)
            task.cancel()
            pod.release()

    async def _delete_if_node_is_gone(self, pod: Object) -> None:
        """The scheduler may bind a pod just as its node goes, or to a new node that we have not yet seen."""
        if not await self._api.get(NODE.path("", pod["spec"]["nodeName"])):
            await self._delete_pod(pod)

    async def _delete_pod(self, pod: Object) -> None:
        """What the controller manager does to a lost node's pods, but without its minute of waiting."""
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        await self._api.send("DELETE", POD.path(*_key(pod)), options)

    async def _container_log(self, node: SimulatedNode, request: web.BaseRequest) -> web.Response:
        """The kubelet's /containerLogs/NAMESPACE/POD/CONTAINER, which the API server calls."""
        parts = request.path.strip("/").split("/")
        found = self._pods.get((parts[1], parts[2])) if len(parts) == 4 else None
        if parts[0] != "containerLogs" or not found or found[0].node is not node:
            return web.Response(status=404, text="a simulated node serves only its own pods' logs")
        container = found[0].container
        previous = request.query.get("previous") == "true"
        lines = found[0].log(previous=previous)
        if parts[3] != container.name:
            lines = None if previous else ["This container is simulated: no process runs."]
        if lines is None:
            state = (
                "previous terminated container {} not found"
                if previous
                else "container {} is waiting to start"
            )
            return web.Response(status=400, text=state.format(f'"{parts[3]}" in pod "{parts[2]}"'))
        lines = lines[max(0, len(lines) - int(request.query.get("tailLines", len(lines)))) :]
        body = "".join(f"{line}\n" for line in lines).encode()
        return web.Response(body=body[: int(request.query.get("limitBytes", len(body)))])

    def _resource_changed(self, manifest: Object) -> None:
        self._resources[_key(manifest)] = manifest
        self._split_load(_key(manifest))

    def _resource_deleted(self, manifest: Object) -> None:
        self._resources.pop(_key(manifest), None)
        self._split_load(_key(manifest))

    def _serving_changed(self, pod: Pod) -> None:
        name = controls.annotation(RESOURCE_ANNOTATION, pod.manifest)
        if name is None:
            return
        key = pod.manifest["metadata"]["namespace"], name
        if pod.engine and not pod.terminating:
            self._serving[key].add(pod)
        else:
            self._serving[key].discard(pod)
            if pod.engine:
                pod.engine.set_traffic(None)  # a Service sends nothing to a pod that is draining
        self._split_load(key)

    def _split_load(self, key: _Key) -> None:
        pods = self._serving[key]
        if not pods:
            del self._serving[key]
            return
        traffic = declared_traffic(self._resources[key], len(pods)) if key in self._resources else None
        for pod in pods:
            if pod.engine:
                objects = pod.manifest, pod.node.manifest, self._resources.get(key, pod.manifest)
                factor = controls.number(controls.TIME_FACTOR, 1, *objects) or 1
                errors = controls.number(controls.ERROR_PERCENT, 0, *objects) / 100
                pod.engine.set_traffic(traffic and replace(traffic, time_factor=factor, error_share=errors))


def _is_proxy(pod: Object) -> bool:
    labels = pod["metadata"].get("labels") or {}
    return SHARED_LABEL in labels or helper_of(labels) == Helper.ROUTER


def _wants_exporter(node: Object) -> bool:
    return bool(node["metadata"]["labels"].get(controls.DCGM_SWITCH_LABEL) == "true")


async def _serve(settings: Object) -> None:
    async with Client(access=Access(*settings["access"])) as client:
        api = PatientApi(client)
        await asyncio.gather(Kubelet(api, settings).run(), LeaderWorkerSets(api).run())


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # Every node and pod holds a listening socket.
    _, _most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (_most_files, _most_files))
    asyncio.run(_serve(json.loads(Path(sys.argv[1]).read_text())))
