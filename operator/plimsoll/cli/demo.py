"""`plimsoll demo`: the whole path once, from `kubectl apply` to headroom, on simulated GPUs."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plimsoll.cli.sandbox import (
    DEFAULT_NODES,
    RealVllm,
    parse_nodes,
    start_operator,
    starting_message,
    stopping_on_signals,
)
from plimsoll.errors import PlimsollError

if TYPE_CHECKING:
    from plimsoll.api.base import Object
    from plimsoll.sandbox.cluster import OperatorProcess, Sandbox


_WAIT_SECONDS, _REAL_WAIT_SECONDS = 120, 1200
_QUESTIONS = 8  # enough to span a few scrapes
_HEADROOM_RESOURCES = {
    "throughput": "throughput",
    "kvCache": "KV cache",
    "memoryBandwidth": "memory bandwidth",
    "compute": "compute",
}


def demo(
    manifests: Annotated[Path, typer.Argument(exists=True, help="A manifest, or a folder of them.")] = Path(
        "examples"
    ),
    vllm: RealVllm = None,
) -> None:
    """Start the sandbox, apply manifests with kubectl, show where each model went, and stop."""
    from plimsoll.cli.status_report import print_fleet
    from plimsoll.cli.status_summary import summarize
    from plimsoll.sandbox.cluster import Sandbox

    started = time.monotonic()
    _say(starting_message(vllm))
    with stopping_on_signals(), Sandbox(vllm=vllm) as cluster:
        cluster.add_nodes(parse_nodes(list(DEFAULT_NODES)))
        operator = start_operator(cluster)
        _kubectl(cluster, "get", "nodes", "-L", "nvidia.com/gpu.product,nvidia.com/gpu.count")
        _kubectl(cluster, "apply", "-f", str(manifests))
        if vllm:
            _say("\nWaiting for vLLM to download and load the model, which takes a minute or two...")
        resources = _wait_until_settled(cluster, operator, _REAL_WAIT_SECONDS if vllm else _WAIT_SECONDS)
        pods = cluster.api.list("pods")
        answers = [_answer(each, pods) if vllm and _is_serving(each) else None for each in resources]
        resources = cluster.api.list("inferencedeployments") if vllm else resources
        if not resources:
            raise PlimsollError(f"{manifests} holds no InferenceDeployment: name a file or folder that does")
        _say("\nThe fleet, as `plimsoll status` shows it", "bold")
        print_fleet(summarize(resources, cluster.api.list("gpupools")))
        for resource, answer in zip(resources, answers, strict=True):
            _report(resource, pods, answer)
    caveat = (
        "The readings were vLLM's own, but it ran on a CPU: they say nothing of a GPU's speed."
        if vllm
        else "The GPUs were simulated, so the headroom above shows the plumbing and is no measurement."
    )
    target = "sandbox-vllm" if vllm else "sandbox"
    _say(
        f"\nStopped after {time.monotonic() - started:.0f} s. {caveat}\n"
        f"`make {target}` leaves the same cluster running."
    )
    if not all(map(_is_serving, resources)):
        raise typer.Exit(1)


def _say(text: str, style: str = "", lead: str = "") -> None:
    from plimsoll.cli.terminal import new_console, print_row

    for line in text.split("\n"):
        print_row(new_console(), lead, line, style)


def _kubectl(cluster: "Sandbox", *arguments: str) -> None:
    _say(f"\n$ kubectl {' '.join(arguments)}", "bold")
    done = cluster.kubectl(*arguments)
    typer.echo(done.stdout, nl=False)
    if done.returncode != 0:
        raise PlimsollError(f"kubectl failed: {done.stderr.strip()}")


def _condition(resource: "Object", kind: str) -> "Object":
    conditions = resource.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == kind), {})


def _is_serving(resource: "Object") -> bool:
    """Ready, with headroom that has been read from traffic."""
    ready = _condition(resource, "Ready").get("status") == "True"
    return ready and "throughput" in resource["status"].get("headroom", {})


def _wait_until_settled(cluster: "Sandbox", operator: "OperatorProcess", seconds: float) -> list["Object"]:
    deadline = time.monotonic() + seconds
    while True:
        resources = cluster.api.list("inferencedeployments")
        settled = (
            _is_serving(each) or _condition(each, "Stalled").get("status") == "True" for each in resources
        )
        if all(settled) or time.monotonic() > deadline:
            return resources
        operator.process.check()
        cluster.kubelet.check()
        time.sleep(0.25)


def _pods_of(resource: "Object", pods: list["Object"]) -> list["Object"]:
    from plimsoll.api.names import RESOURCE_ANNOTATION

    return [
        pod
        for pod in pods
        if pod["metadata"]["namespace"] == resource["metadata"]["namespace"]
        and pod["metadata"].get("annotations", {}).get(RESOURCE_ANNOTATION) == resource["metadata"]["name"]
    ]


def _answer(resource: "Object", pods: list["Object"]) -> str:
    from plimsoll.sandbox.questions import QUESTION, ask

    for _ in range(_QUESTIONS):
        answer = ask(resource, _pods_of(resource, pods)[0])
        time.sleep(1)
    return f"{QUESTION} → {answer}"


def _report(resource: "Object", pods: list["Object"], answer: str | None) -> None:
    from plimsoll.messages.figures import counted

    name = resource["metadata"]["name"]
    status = resource.get("status", {})
    rows = {}
    if plan := status.get("plan"):
        nodes = {pod["spec"].get("nodeName", "no node yet") for pod in _pods_of(resource, pods)}
        gpus = plan["tensorParallel"] * plan.get("pipelineParallel", 1)
        rows["placed"] = (
            f"{counted(plan['replicas'], 'replica')} of {gpus} × {plan['gpu']}, "
            f"{plan['weights']} weights, on {', '.join(sorted(nodes)) or 'no node yet'}"
        )
        rows["why"] = plan["reason"]
        rows["cost"] = _cost(plan["cost"])
        rows["headroom"] = _headroom(status.get("headroom", {}), is_real=bool(answer))
    if answer:
        rows["status"] = f"Ready: {_condition(resource, 'Ready')['message']}"
        rows["answer"] = answer
    if _condition(resource, "Ready").get("status") != "True":
        stalled = _condition(resource, "Stalled")
        cause = stalled if stalled.get("status") == "True" else _condition(resource, "Ready")
        rows["not ready"] = cause.get("message", "the operator has not reported on it")
    _say(f"\n{name}: {resource['spec']['model']['id']}", "bold")
    for label, text in rows.items():
        _say(text, lead=f"  {label:<10}")


def _cost(cost: "Object") -> str:
    parts = [f"${cost['perHour']:.2f} an hour"]
    for field, kind in (("perMillionOutputTokens", "output"), ("perMillionInputTokens", "input")):
        if field in cost:
            parts.append(f"${cost[field]:.3g} a million {kind} tokens")
    return ", ".join(parts) + (" (placeholder prices)" if cost.get("referencePrices") else "")


def _headroom(headroom: "Object", *, is_real: bool) -> str:
    if "percent" not in headroom:
        return "no readings"
    if is_real:  # the other ratios come from the simulated dcgm-exporter
        return (
            f"{headroom['percent']}% of what the planned GPU could carry, at the "
            f"{headroom.get('requestsPerSecond', 0):.2g} requests/s that vLLM counted"
        )
    parts = (f"{name} {headroom[key]:.0%}" for key, name in _HEADROOM_RESOURCES.items() if key in headroom)
    first = f"; first to run out: {headroom['bottleneck']}" if "bottleneck" in headroom else ""
    return f"{headroom['percent']}% on simulated readings ({', '.join(parts)}){first}"
