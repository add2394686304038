"""The last good spec, from which scaling, repair and access rules go on while a later one cannot be had."""

import math
from collections.abc import Iterator
from dataclasses import replace

from plimsoll.api.base import Object
from plimsoll.planning.sizing import Layout
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.workload.request import ModelInput

_COUNT_FIELDS = ("replicas", "scaling", "rollout")
_CALLER_FIELDS = ("networkPolicy", "sharedName", "gateway")


def last_good(snapshot: Snapshot, besides: str | None) -> Iterator[Snapshot]:
    """The snapshot under that spec: first with today's counts and callers, then with fewer of them.

    `besides` is the id of a workload that does not count as good.
    """
    others = [pair for pair in reversed(snapshot.planned) if pair[0].workload_id != besides]
    if not others:
        return
    _, good = max(others, key=lambda pair: bool(snapshot.in_service(pair[0])))
    if good.spec is None:
        return
    later = {
        each.workload_id
        for each, record in others
        if record.sequence > good.sequence and record.spec_hash != good.spec_hash
    }
    observed, newest = snapshot.observed_replicas, snapshot.planned[-1][1]
    earlier = replace(
        snapshot,
        model=ModelInput(good.model_shape, good.model_source, good.model_hash, good.draft_shape),
        set_aside=frozenset(filter(None, (*later, besides))),
        observed_replicas=observed
        and math.ceil(observed * Layout.of_record(newest).gpus / Layout.of_record(good).gpus),
    )
    written = snapshot.resource.raw_spec if isinstance(snapshot.resource.raw_spec, dict) else {}
    counted = _with_fields(good.spec, written, _COUNT_FIELDS)
    endpoint = _with_fields(good.spec.get("endpoint") or {}, written.get("endpoint"), _CALLER_FIELDS)
    callers = {"endpoint": endpoint} if endpoint or "endpoint" in good.spec else {}
    for spec in (counted | callers, good.spec | callers, counted, good.spec):
        yield replace(earlier, resource=replace(snapshot.resource, raw_spec=spec, replan=good.replan))


def _with_fields(old: Object, new: object, fields: tuple[str, ...]) -> Object:
    taken = {key: value for key, value in new.items() if key in fields} if isinstance(new, dict) else {}
    return {key: value for key, value in old.items() if key not in fields} | taken
