"""Measure the operator at 100 and 1,000 deployments, among 1,000 nodes and 10,000 other pods.

python benchmarks/scale.py [--deployments 100 1000] [--nodes 1000] [--idle-seconds 65] [--bursts-only]
                           [--beside CHECKOUT]

etcd, the API server and the operator are real. The scheduler, the controller manager and kubelets
do not run: this script writes the pods and statuses that they would. It needs Linux, for /proc.
"""

import argparse
import asyncio
import json
import os
import ssl
import statistics
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path

import aiohttp
import scale_cluster as made
from scale_probes import Api, Operator, for_each

from plimsoll.api.base import Object
from plimsoll.api.crds import custom_resource_definitions
from plimsoll.api.names import DEPLOYMENT_LABEL, MANAGER
from plimsoll.sandbox.control_plane import ControlPlane
from plimsoll.sandbox.processes import Workspace

REPOSITORY = Path(__file__).resolve().parents[1]
SINGLE_APPLIES = 21
CHILDREN = ("Deployment", "Service", "PodDisruptionBudget")


async def create_at_once(api: Api, count: int, tensor_parallel: int | None = None) -> float:
    """Seconds until each has a status, which is written after its Deployment, Service, budget and Event."""
    resources = [made.resource(index) for index in range(count)]
    for each in resources if tensor_parallel else ():
        each["spec"]["placement"] = {"tensorParallel": tensor_parallel}
    waiting = {each["metadata"]["name"] for each in resources}
    async with asyncio.timeout(900), api.watch("InferenceDeployment") as changes:
        began = time.perf_counter()
        creating = asyncio.create_task(for_each(resources, api.create))
        async for metadata in changes:
            if any(each.get("subresource") == "status" for each in metadata["managedFields"]):
                waiting.discard(metadata["name"])
            if not waiting:
                break
        await creating
        return time.perf_counter() - began


async def apply_singly(api: Api, first: int) -> list[float]:
    """Seconds from sending each resource to seeing its Deployment."""
    seconds = []
    async with asyncio.timeout(300), api.watch("Deployment") as changes:
        for resource in map(made.resource, range(first, first + SINGLE_APPLIES)):
            began = time.perf_counter()
            await api.create(resource)
            async for metadata in changes:
                if metadata["labels"][DEPLOYMENT_LABEL] == resource["metadata"]["name"]:
                    break
            seconds.append(time.perf_counter() - began)
            await asyncio.sleep(0.2)
    return seconds


async def start_pods(api: Api, nodes: list[Object]) -> int:
    """Does for every Deployment what the rest of the cluster would. The pods get no address to scrape."""
    deployments = api.list("Deployment")
    pods = list(made.engine_pods(deployments, nodes))

    async def start(pod: Object) -> None:
        await api.create(pod)
        await api.set_status(pod, {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})

    async def complete(deployment: Object) -> None:
        counts = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
        done = {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}
        status = {"observedGeneration": deployment["metadata"]["generation"], "conditions": [done]}
        await api.set_status(deployment, status | dict.fromkeys(counts, deployment["spec"]["replicas"]))

    await for_each(pods, start)
    await for_each(deployments, complete)
    return len(pods)


def as_applied(value: object, fields: Object) -> object:
    """Only what a field manager sent, without the server's defaults."""
    if isinstance(value, dict) and fields.keys() - {"."}:
        return {
            key: as_applied(each, fields[f"f:{key}"]) for key, each in value.items() if f"f:{key}" in fields
        }
    keys = [(json.loads(key[2:]), inner) for key, inner in fields.items() if key.startswith("k:")]
    if isinstance(value, list) and keys:
        return [
            key | as_applied(each, inner)
            for each in value
            for key, inner in keys
            if key.items() <= each.items()
        ]
    return value


async def repeat_bare(api: Api, count: int) -> float:
    """Seconds for the bare client to make the same resources, children, Events and statuses."""
    children: dict[str, list[Object]] = {}
    for item in (each for kind in CHILDREN for each in api.list(kind, DEPLOYMENT_LABEL)):
        metadata = item["metadata"]
        fields = next(each["fieldsV1"] for each in metadata["managedFields"] if each["manager"] == MANAGER)
        body = as_applied({"metadata": metadata, "spec": item["spec"]}, fields)
        assert isinstance(body, dict)
        body["metadata"] |= {"name": f"bare-{metadata['name']}", "namespace": metadata["namespace"]}
        version = api.path(item).partition("/namespaces")[0].split("/", 2)[2]
        children.setdefault(metadata["labels"][DEPLOYMENT_LABEL], []).append(
            body | {"apiVersion": version, "kind": item["kind"]}
        )
    statuses = {each["metadata"]["name"]: each["status"] for each in api.list("InferenceDeployment")}
    events = {
        each["involvedObject"]["name"]: each for each in api.list("Event") if each["reason"] == "Planned"
    }
    pairs = [(made.resource(i)["metadata"]["name"], made.resource(i, "bare")) for i in range(count)]

    async def write(pair: tuple[str, Object]) -> None:
        name, resource = pair
        await api.create(resource)
        for child in children[name]:
            await api.send("PATCH", f"{api.path(child)}?fieldManager=bare", child, "apply-patch+yaml")
        await api.create(events[name] | {"metadata": resource["metadata"]})
        patch = [{"op": "add", "path": "/status", "value": statuses[name]}]
        await api.send("PATCH", f"{api.path(resource)}/status", patch, "json-patch+json")

    began = time.perf_counter()
    await for_each(pairs, write)
    return time.perf_counter() - began


def report(count: int, title: str, text: str) -> None:
    print(f"{count:>5}  {title:<24}{text} [load {os.getloadavg()[0]:.1f}]", flush=True)


async def measure(
    api: Api, operator: Operator, nodes: list[Object], count: int, options: argparse.Namespace
) -> dict[str, float]:
    """Prints the figures. Returns the CPU seconds from the first create to the end of each stage."""
    show = partial(report, count)
    remove_deployments(api)
    await operator.start()
    await create_at_once(api, 1)  # so that it has imported all that it needs
    await operator.until_quiet()
    remove_deployments(api)
    await operator.until_quiet()

    cpu, writes = operator.cpu_seconds(), api.writes()
    wall = await create_at_once(api, count)
    reconciles = await operator.until_quiet()
    creating_cpu, written = operator.cpu_seconds() - cpu, api.writes() - writes
    if written["deployments"] < count:
        raise SystemExit(f"the API server counted only {dict(written)}: give more --nodes")
    show(
        "created at once", f"{wall:.1f} s, {creating_cpu:.1f} CPU s, {reconciles} reconciles, {dict(written)}"
    )

    stages = {"create": creating_cpu}
    if options.bursts_only:
        show("peak memory", f"{operator.peak_mib():.0f} MiB")
    else:
        stages["settle"] = await live_on(api, operator, nodes, count, cpu, options.idle_seconds)
    operator.process.stop(grace_seconds=30)
    bare = await repeat_bare(api, count)
    show("bare client", f"{bare:.1f} s, so the operator took {wall / bare:.1f} times as long")
    return stages


async def live_on(
    api: Api, operator: Operator, nodes: list[Object], count: int, cpu: float, idle_seconds: float
) -> float:
    """Single applies, pods, idling and a restart. Returns the CPU seconds since `cpu` until it settled."""
    show = partial(report, count)
    seconds = await apply_singly(api, count)
    show(
        "apply to Deployment",
        f"median {statistics.median(seconds) * 1e3:.0f} ms, most {max(seconds) * 1e3:.0f}",
    )

    writes = api.writes()
    pods = await start_pods(api, nodes)
    # Advice is thought over once more, a tenth of a second a resource later; headroom after two scrapes.
    await asyncio.sleep(max(32, (count + SINGLE_APPLIES) / 10 + 5))
    reconciles = await operator.until_quiet()
    settled_cpu = operator.cpu_seconds() - cpu
    states = Counter(
        next(each["reason"] for each in item["status"]["conditions"] if each["type"] == "Ready")
        for item in api.list("InferenceDeployment")
    )
    statuses = (api.writes() - writes)["inferencedeployments/status"]
    show("settled", f"{pods} pods, {dict(states)}, {statuses} more status writes")
    show("from the first create", f"{settled_cpu:.1f} CPU s, {reconciles} reconciles")

    cpu, writes = operator.cpu_seconds(), api.writes()
    await asyncio.sleep(idle_seconds)
    share = (operator.cpu_seconds() - cpu) / idle_seconds
    show("idle", f"{share:.1%} of a core, writes but Leases: {dict(api.writes() - writes)}")
    show("peak memory", f"{operator.peak_mib():.0f} MiB")

    writes, before = api.writes(), api.list("InferenceDeployment")
    operator.process.stop(grace_seconds=30)
    await operator.start()
    ready_cpu = operator.cpu_seconds()
    await operator.until_quiet(count + SINGLE_APPLIES)
    show("restart", f"{ready_cpu:.1f} CPU s to ready, {operator.cpu_seconds():.1f} until all are reconciled")
    await asyncio.sleep(min(idle_seconds, 32))
    show(
        "after the restart",
        f"{operator.peak_mib():.0f} MiB, writes but Leases: {dict(api.writes() - writes)}",
    )
    if changes := list(status_changes(before, api.list("InferenceDeployment"))):
        show("changed by the restart", f"{dict(Counter(field for field, *_ in changes))}, as {changes[0]}")
    return settled_cpu


def status_changes(before: list[Object], after: list[Object]) -> Iterator[tuple[str, object, object]]:
    for old, new in zip(before, after, strict=True):
        for field in old["status"] | new["status"]:
            if old["status"].get(field) != new["status"].get(field):
                yield field, old["status"].get(field), new["status"].get(field)


def remove_deployments(api: Api) -> None:
    for namespace in made.NAMESPACES:
        for kind in ("InferenceDeployment", *CHILDREN, "Event"):
            api.blocking.delete(kind, None, namespace)
        pods = f"{api.blocking.path('Pod', None, namespace)}?labelSelector={DEPLOYMENT_LABEL}"
        api.blocking.request("DELETE", pods, {"gracePeriodSeconds": 0})


@asynccontextmanager
async def cluster(objects: list[Object]) -> AsyncIterator[tuple[Api, Callable[..., Operator]]]:
    """An API server that holds these, and a maker of operators for it, by name, checkout and flags."""
    with closing(Workspace()) as workspace:
        plane = ControlPlane(workspace)
        plane.start(custom_resource_definitions())
        for part in ("kube-scheduler", "kube-controller-manager"):
            plane.stop_part(part)
        for name in made.NAMESPACES:
            plane.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
            account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
            plane.api.apply(account, name)
        async with aiohttp.ClientSession(
            plane.server,
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.certificate)),
            headers={"Authorization": f"Bearer {plane.token}"},
            timeout=aiohttp.ClientTimeout(total=900),
        ) as session:
            api = Api(plane, session)
            await for_each(objects, api.create)
            yield api, partial(Operator, workspace, plane)
        plane.api.close()


def checkout_at(text: str) -> Path:
    if not (Path(text) / "operator" / "plimsoll").is_dir():  # the installed one would run instead
        raise argparse.ArgumentTypeError(f"{text} has no operator/plimsoll: name the root of a checkout")
    return Path(text).resolve()


async def run(options: argparse.Namespace) -> None:
    nodes = made.nodes(options.nodes)
    async with cluster([*made.pools(), *nodes, *made.other_pods(nodes)]) as (api, operator_of):
        for kind, count in (("Node", len(nodes)), ("Pod", len(nodes) * made.PODS_PER_NODE)):
            (sample,) = api.blocking.request("GET", f"{api.blocking.path(kind)}?limit=1")["items"]
            print(f"{count} {kind}s of {len(json.dumps(sample, separators=',:')) / 1000:.1f} kB", flush=True)
        operator, cpu = operator_of("operator", REPOSITORY), {}
        other = options.beside and operator_of("other-operator", options.beside)
        for count in options.deployments:
            cpu[count] = await measure(api, operator, nodes, count, options)
            if other:
                print(f"The operator of {options.beside}:", flush=True)
                for stage, seconds in (await measure(api, other, nodes, count, options)).items():
                    report(
                        count,
                        "ours over that one's",
                        f"{cpu[count][stage] / seconds:.2f} of the CPU to {stage}",
                    )
    few, many = min(cpu), max(cpu)
    for stage in cpu[few] if few != many else ():
        print(
            f"{many / few:g} times as many: {cpu[many][stage] / cpu[few][stage]:.1f} times the CPU to {stage}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--deployments", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--nodes", type=int, default=1000, help="each has 10 other pods")
    parser.add_argument("--idle-seconds", type=float, default=65, help="over 60 takes in a relist")
    parser.add_argument("--bursts-only", action="store_true", help="only create at once, and the bare client")
    parser.add_argument(
        "--beside", type=checkout_at, metavar="CHECKOUT", help="measure its operator too, in turn"
    )
    asyncio.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
