"""What an outcome would change for a resource: its place, its pods and its bill."""

from typing import Literal

from plimsoll.api.base import Output
from plimsoll.api.status import Plan
from plimsoll.messages.figures import HOURS_PER_MONTH, counted, plan_split_words
from plimsoll.rollout.snapshot import Outcome, Snapshot
from plimsoll.workload.observed import workload_from_object

Action = Literal["Create", "Move", "Restart", "Scale", "Unchanged", "Blocked", "Delete"]


class Change(Output):
    """As `plimsoll plan -o json` prints it."""

    action: Action
    summary: str
    restarts: int = 0  # running pods that would be replaced
    downtime: bool = False
    cost_per_month_before: float
    cost_per_month_after: float

    @property
    def cost_per_month_change(self) -> float:
        """What it adds to the bill."""
        return self.cost_per_month_after - self.cost_per_month_before


def is_held_back(outcome: Outcome) -> bool:
    """Whether its plan waits for spare GPUs, as the spec forbids downtime."""
    return outcome.state.notice.reason == "DowntimeForbidden"


def deletion_of(running: Plan | None) -> Change:
    """For a resource that is removed. Its pods stop, and none is replaced."""
    return Change(
        action="Delete",
        summary=f"stops {_place(running)}" if running else "nothing ran",
        cost_per_month_before=_cost_per_month(running),
        cost_per_month_after=0.0,
    )


def _cost_per_month(plan: Plan | None) -> float:
    return round(plan.cost.per_hour * HOURS_PER_MONTH, 2) if plan else 0.0


def change_of(snapshot: Snapshot, outcome: Outcome) -> Change:
    """Holds the outcome against the workloads, and against the plan in the resource's status."""
    stored = snapshot.resource.status.get("plan") if snapshot.workloads else None
    old = Plan.model_validate(stored) if stored else None
    action, summary, restarts = _action(snapshot, outcome, old)
    return Change(
        action=action,
        summary=summary,
        restarts=restarts,
        downtime=any(notice.reason == "Downtime" for notice in outcome.warnings),
        cost_per_month_before=_cost_per_month(old),
        cost_per_month_after=_cost_per_month(old if is_held_back(outcome) else outcome.plan or old),
    )


def _action(snapshot: Snapshot, outcome: Outcome, old: Plan | None) -> tuple[Action, str, int]:
    if outcome.plan is None:
        if outcome.state.kind != "Stalled":
            return "Unchanged", outcome.state.notice.message, 0
        return "Blocked", "what runs would be left as it is" if snapshot.workloads else "nothing would run", 0
    new = _place(outcome.plan)
    if is_held_back(outcome):
        return "Blocked", f"the last replica would go on serving as it is, in place of {new}", 0
    if not snapshot.workloads:
        return "Create", new, 0
    desired = workload_from_object(outcome.objects[0])
    live = next((each for each in snapshot.workloads if each.name == desired.name), None)
    if live is None or live.record is not snapshot.newest_record:
        replaced = sum(each.replicas * each.group_size for each in snapshot.workloads if each is not live)
        return "Move", f"from {_place(old) if old else 'another shape'} to {new}", replaced
    replicas = desired.replicas
    scaling = f"from {live.replicas} to {counted(replicas, 'replica')}"
    if desired.template_hash != live.template_hash:
        summary = "the pods' settings change" + f", and it scales {scaling}" * (replicas != live.replicas)
        return "Restart", summary, min(replicas, live.replicas) * live.group_size
    if replicas != live.replicas:
        return "Scale", scaling, 0
    return "Unchanged", "no pod is touched", 0


def _place(plan: Plan) -> str:
    shape = f"{plan_split_words(plan)}, {plan.weights} weights, {plan.kv_cache} KV"
    return f"{counted(plan.replicas, 'replica')} in pool {plan.pool} ({shape})"
