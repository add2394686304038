"""What an outcome would change for a resource: its place, its pods and their cost."""

from typing import Literal

from plimsoll.api.base import Output
from plimsoll.api.status import Plan
from plimsoll.messages.figures import HOURS_PER_MONTH, counted, plan_split_words
from plimsoll.planning.groups import Shape
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.snapshot import Snapshot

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
        """Of its GPUs at their pools' prices, reserved or not."""
        return self.cost_per_month_after - self.cost_per_month_before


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


def change_of(before: Snapshot, outcome: Outcome, after: Snapshot) -> Change:
    """From the workloads and the plan that a resource has, to those at which it comes to rest."""
    stored = before.resource.status.get("plan") if before.workloads else None
    old = Plan.model_validate(stored).without_outgoing() if stored else None
    action, summary, restarts = _action(before, outcome, after, old)
    return Change(
        action=action,
        summary=summary,
        restarts=restarts,
        downtime=outcome.downtime,
        cost_per_month_before=_cost_per_month(old),
        cost_per_month_after=_cost_per_month(outcome.plan_in_force or old),
    )


def _action(before: Snapshot, outcome: Outcome, after: Snapshot, old: Plan | None) -> tuple[Action, str, int]:
    if outcome.plan is None:
        if outcome.state.kind != "Stalled":
            return "Unchanged", outcome.state.notice.message, 0
        return "Blocked", "what runs would be left as it is" if before.workloads else "nothing would run", 0
    new = _place(outcome.plan)
    if outcome.is_held:
        return "Blocked", f"what runs would go on serving as it is, in place of {new}", 0
    if not before.workloads:
        return "Create", new, 0
    final, record = after.planned[-1]
    replaced = [each for each in before.workloads if each.name != final.name]
    if not all(
        each.record and Shape.of_record(each.record).is_like(Shape.of_record(record)) for each in replaced
    ):
        pods = sum(each.replicas * each.pods_per_replica for each in replaced)
        return "Move", f"from {_place(old) if old else 'another shape'} to {new}", pods
    was, replicas = sum(each.replicas for each in before.workloads), final.replicas
    scaling = f"from {was} to {counted(replicas, 'replica')}"
    if replaced:
        summary = "the pods' settings change" + f", and it scales {scaling}" * (replicas != was)
        return (
            "Restart",
            summary,
            min(replicas, sum(each.replicas for each in replaced)) * final.pods_per_replica,
        )
    return ("Scale", scaling, 0) if replicas != was else ("Unchanged", "no pod is touched", 0)


def _place(plan: Plan) -> str:
    shape = f"{plan_split_words(plan)}, {plan.weights} weights, {plan.kv_cache} KV"
    return f"{counted(plan.replicas, 'replica')} in pool {plan.pool} ({shape})"
