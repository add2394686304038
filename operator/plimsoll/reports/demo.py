"""Where the demo's models went."""

from plimsoll.api.base import Object
from plimsoll.messages.figures import counted
from plimsoll.reports.model import Fact, Facts, Section
from plimsoll.sandbox.demo import condition, pods_of

_HEADROOM_RESOURCES = {
    "throughput": "throughput",
    "kvCache": "KV cache",
    "memoryBandwidth": "memory bandwidth",
    "compute": "compute",
}


def placement(resource: Object, pods: list[Object], answer: str | None) -> Section:
    """Of one resource, as the API server lists it."""
    name = resource["metadata"]["name"]
    status = resource.get("status", {})
    rows = {}
    if plan := status.get("plan"):
        nodes = {pod["spec"].get("nodeName", "no node yet") for pod in pods_of(resource, pods)}
        gpus = plan["tensorParallel"] * plan.get("pipelineParallel", 1)
        rows["placed"] = (
            f"{counted(plan['replicas'], 'replica')} of {gpus} × {plan['gpu']}, "
            f"{plan['weights']} weights, on {', '.join(sorted(nodes)) or 'no node yet'}"
        )
        rows["why"] = plan["reason"]
        rows["cost"] = _cost(plan["cost"])
        rows["headroom"] = _headroom(status.get("headroom", {}), is_real=bool(answer))
    if answer:
        rows["status"] = f"Ready: {condition(resource, 'Ready')['message']}"
        rows["answer"] = answer
    if condition(resource, "Ready").get("status") != "True":
        stalled = condition(resource, "Stalled")
        cause = stalled if stalled.get("status") == "True" else condition(resource, "Ready")
        rows["not ready"] = cause.get("message", "the operator has not reported on it")
    facts = Facts([Fact(label, text) for label, text in rows.items()])
    return Section(f"{name}: {resource['spec']['model']['id']}", [facts])


def _cost(cost: Object) -> str:
    parts = [f"${cost['perHour']:.2f} an hour"]
    for field, kind in (("perMillionOutputTokens", "output"), ("perMillionInputTokens", "input")):
        if field in cost:
            parts.append(f"${cost[field]:.3g} a million {kind} tokens")
    return ", ".join(parts) + (" (placeholder prices)" if cost.get("referencePrices") else "")


def _headroom(headroom: Object, *, is_real: bool) -> str:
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
