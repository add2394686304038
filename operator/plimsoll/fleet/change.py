"""What an outcome would change for a resource: its place, its pods and their cost."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from plimsoll.api.base import Output
from plimsoll.api.status import Plan, PlanGroup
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
        return (
            "Blocked",
            ("running pods would be left unchanged") if before.workloads else "nothing would run",
            0,
        )
    new = _place(outcome.plan)
    if outcome.is_held:
        return "Blocked", f"the running pods would keep serving, instead of {new}", 0
    if not before.workloads:
        return "Create", new, 0
    # Each group comes to rest at its newest workload.
    finals = {each.group: (each, Shape.of_record(record)) for each, record in after.planned}
    group_of = {each.name: number for number, (each, _) in finals.items()}
    was, replaced, is_reshaped = Counter[int](), Counter[int](), False
    for each in before.workloads:
        was[group_of.get(each.name, each.group)] += each.replicas
        if each.name not in group_of and each.group in finals:
            replaced[each.group] += each.replicas
            is_reshaped |= not (each.record and Shape.of_record(each.record).is_like(finals[each.group][1]))
    now = Counter({number: each.replicas for number, (each, _) in finals.items()})
    if is_reshaped or (now - was and was - now):
        staying = {each.name: each.replicas for each, _ in finals.values()}
        pods = sum(
            max(0, each.replicas - staying.get(each.name, 0)) * each.pods_per_replica
            for each in before.workloads
        )
        return "Move", f"from {_place(old) if old else 'another layout'} to {new}", pods
    scaling = f"from {was.total()} to {counted(now.total(), 'replica')}"
    if len(was) > 1 or len(now) > 1:
        scaling += f" ({_counts_by_pool(old, outcome.plan)})"
    if replaced:
        pods = sum(min(now[number], n) * finals[number][0].pods_per_replica for number, n in replaced.items())
        return "Restart", _why_replaced(before, after) + f", and it scales {scaling}" * (now != was), pods
    return (
        ("Scale", scaling, 0)
        if now != was
        else ("Unchanged", _adapter_edits(before, after) + "no pod is touched", 0)
    )


def _why_replaced(before: Snapshot, after: Snapshot) -> str:
    old, new = (record.adapters if record else None for record in (before.newest_record, after.newest_record))
    if new is None or new == old:
        return "the pods' settings change"
    if old and (old.slots, old.rank) == (new.slots, new.rank):
        return "the pods mount other volumes for adapters"
    return f"the pods get room for {counted(new.slots, 'adapter')} of rank {new.rank}"


def _adapter_edits(before: Snapshot, after: Snapshot) -> str:
    """`loads sql and unloads chat; `."""
    specs = (record.spec if record else None for record in (before.newest_record, after.newest_record))
    old, new = ({a["name"]: a for a in (each or {}).get("model", {}).get("adapters") or ()} for each in specs)
    edits = {
        "loads": [name for name in new if old.get(name) != new[name]],
        "unloads": [name for name in old if name not in new],
    }
    words = " and ".join(f"{verb} {', '.join(names)}" for verb, names in edits.items() if names)
    return words and f"{words}; "


def _counts_by_pool(old: Plan | None, new: Plan) -> str:
    """`+2 in pool h100, +3 in pool h200`."""
    more = Counter({each.pool: each.replicas for each in new.groups})
    more.subtract({each.pool: each.replicas for each in (old.groups if old else ())})
    return ", ".join(f"{count:+} in pool {pool}" for pool, count in more.items() if count)


def _place(plan: Plan) -> str:
    groups: Sequence[Plan | PlanGroup] = plan.groups or [plan]
    return " and ".join(
        f"{counted(each.replicas, 'replica')} in pool {each.pool} "
        f"({plan_split_words(each)}, {each.weights} weights, {each.kv_cache} KV)"
        for each in groups
    )
