"""What it costs the operator when somebody's pod gives up its GPUs in a full cluster, where many wait.

python benchmarks/freed_pod.py [--waiting 200] [--nodes 100] [--tensor-parallel N] [--beside CHECKOUT]

etcd, the API server and the operator are real. No scheduler runs, so a resource's seat in the ledger is all
that fills the freed room. It needs Linux, for /proc.
"""

import argparse
import asyncio

import scale_cluster as made
from scale import REPOSITORY, checkout_at, cluster, create_at_once, remove_deployments
from scale_probes import Api, Operator, for_each

from plimsoll.api.base import Object
from plimsoll.api.names import GPU_RESOURCE

GOAL_CPU_SECONDS = 0.5
# The GPUs of each node's pods. One pod of each size is freed in turn, each on another node.
FREED = (1, 1, 2, 4)


def job(node: Object, slot: int, gpus: int) -> Object:
    name = node["metadata"]["name"]
    container = {"name": "job", "image": "job", "resources": {"limits": {GPU_RESOURCE: str(gpus)}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": f"job-{name}-{slot}", "namespace": made.NAMESPACES[0]},
        "spec": {"nodeName": name, "containers": [container]},
    }


async def measure(api: Api, operator: Operator, nodes: list[Object], options: argparse.Namespace) -> None:
    # The operator thinks all advice over again at most this often, and that is part of the cost.
    survey_seconds = max(2, options.waiting / 10) + 3
    remove_deployments(api)
    await operator.start()
    await create_at_once(api, options.waiting, options.tensor_parallel)
    await asyncio.sleep(survey_seconds)
    await operator.until_quiet()
    cpu = operator.cpu_seconds()
    await asyncio.sleep(survey_seconds)
    await operator.until_quiet()
    print(f"nothing freed: {operator.cpu_seconds() - cpu:.2f} CPU s in the same time", flush=True)
    freed = []
    for slot, gpus in enumerate(FREED):
        reconciles, placed = await operator.until_quiet(), len(api.list("Deployment"))
        cpu = operator.cpu_seconds()
        freed.append(job(nodes[slot * len(made.POOLS)], slot, gpus))
        await api.send("DELETE", api.path(freed[-1]), {"gracePeriodSeconds": 0})
        await asyncio.sleep(survey_seconds)
        reconciles = await operator.until_quiet() - reconciles
        print(
            f"{gpus} GPUs freed: {operator.cpu_seconds() - cpu:5.2f} CPU s, {reconciles:4} reconciles, "
            f"{len(api.list('Deployment')) - placed} placed",
            flush=True,
        )
    # The figures in the others' messages are brought up to date later, once for all the pods freed till then.
    reconciles, cpu = await operator.until_quiet(), operator.cpu_seconds()
    await asyncio.sleep(options.waiting / 2)
    reconciles = await operator.until_quiet() - reconciles
    print(f"afterwards: {operator.cpu_seconds() - cpu:.2f} CPU s, {reconciles} reconciles", flush=True)
    operator.process.stop(grace_seconds=30)
    await for_each(freed, api.create)


async def run(options: argparse.Namespace) -> None:
    nodes = made.nodes(options.nodes)
    jobs = [job(node, slot, gpus) for node in nodes for slot, gpus in enumerate(FREED)]
    async with cluster([*made.pools(), *nodes, *jobs]) as (api, operator_of):
        for name, checkout in (("operator", REPOSITORY), ("other-operator", options.beside)):
            if checkout:
                print(f"The operator of {checkout} (goal: {GOAL_CPU_SECONDS} CPU s):", flush=True)
                # A busy machine must not cost it the Lease, after which it would plan everything again.
                operator = operator_of(name, checkout, "--lease-duration=2m")
                await measure(api, operator, nodes, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--waiting", type=int, default=200)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--tensor-parallel", type=int, help="for all, so that small pods free nothing of use")
    parser.add_argument("--beside", type=checkout_at, metavar="CHECKOUT", help="measure its operator too")
    asyncio.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
