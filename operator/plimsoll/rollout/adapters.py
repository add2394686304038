"""Adapters in a reconcile: the room that the pods get, and the list that they follow."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec, ModelSpec
from plimsoll.api.kinds import CONFIG_MAP
from plimsoll.api.record import AdapterRoom, PlanRecord
from plimsoll.api.status import Advice
from plimsoll.api.validation import parse_spec
from plimsoll.errors import PlimsollError
from plimsoll.rollout.name_clash import NameClashError
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.sizing.architecture.model import shape_from_json
from plimsoll.workload.adapters import check_adapters, list_data, room_for, volume_of
from plimsoll.workload.kinds import is_workload, read_workload
from plimsoll.workload.names import adapter_list_name, claim_name
from plimsoll.workload.objects import owned_metadata
from plimsoll.workload.privileges import is_plain_volume
from plimsoll.workload.request import ModelInput

_HOW = "set the annotation plimsoll.dev/replan to a new value"


def adapter_room(snapshot: Snapshot, model: ModelInput, running: PlanRecord | None) -> AdapterRoom | None:
    """What `running` has is kept, unless a new model or engine replaces the pods anyway."""
    spec, held = snapshot.resource.spec, running.adapters if running else None
    if not (held or spec.model.adapters):
        return None
    if held and running:
        before, now = (running.spec or {}).get("engine") or {}, spec.engine.model_dump(exclude_unset=True)
        is_same = all((before.get(key) or None) == (now.get(key) or None) for key in ("image", "args"))
        is_allowed = snapshot.policy.allow_privileged or all(map(is_plain_volume, held.volumes))
        held = held if is_same and is_allowed and running.model_hash == model.hash else None
    return room_for(spec, shape_from_json(model.shape), held, snapshot.volumes.missing_claims)


def check_adapter_list(snapshot: Snapshot) -> None:
    """Raises a PlimsollError for a list that cannot be given to the pods."""
    check_adapters(snapshot.resource.spec)
    if snapshot.resource.spec.model.adapters and _is_taken(snapshot):
        raise NameClashError(_config_map(snapshot, []))


def _is_taken(snapshot: Snapshot) -> bool:
    key = snapshot.resource.key
    return snapshot.view.object_parents.get((CONFIG_MAP.name, key[0], adapter_list_name(key[1])), key) != key


def _config_map(snapshot: Snapshot, models: list[ModelSpec]) -> Object:
    metadata = owned_metadata(snapshot.resource, adapter_list_name(snapshot.resource.name))
    return {"apiVersion": "v1", "kind": CONFIG_MAP.name, "metadata": metadata, "data": list_data(models)}


def with_adapter_list(snapshot: Snapshot, outcome: Outcome) -> Outcome:
    """It follows the spec as written even while another change is frozen. A faulty one leaves it alone."""
    resource = snapshot.resource
    records = [each.record for each in snapshot.workloads if each.record and each.record.adapters]
    if not (outcome.objects and resource.is_valid and (records or resource.spec.model.adapters)):
        return outcome
    written = (read_workload(each).record for each in outcome.objects if is_workload(each))
    if not (records or any(each and each.adapters for each in written)) or _is_taken(snapshot):
        return outcome
    volumes = (each.source.volume or {} for each in resource.spec.model.adapters if each.source)
    if not (snapshot.policy.allow_privileged or all(map(is_plain_volume, volumes))):
        return outcome
    with suppress(PlimsollError):
        check_adapters(resource.spec)
        specs = [*(parse_spec(InferenceDeploymentSpec, each.spec) for each in records), resource.spec]
        return replace(outcome, objects=[*outcome.objects, _config_map(snapshot, [s.model for s in specs])])
    return outcome


def warnings(snapshot: Snapshot, record: PlanRecord) -> Iterator[str]:
    """Of what the plan does not count."""
    count, room = len(snapshot.resource.spec.model.adapters), record.adapters
    if room and count > room.slots:
        yield (
            f"{count} adapters share {room.slots} slots, so requests may wait longer than predicted: raise "
            "--max-loras"
        )
    model = snapshot.resource.spec.model
    claims = {claim_name(volume_of(each, model) or {}) for each in model.adapters}
    for claim in (each for each in snapshot.volumes.missing_claims if each in claims):
        yield f"the claim {claim} is missing, and so are its adapters; the pods are replaced once it exists"


def advice(snapshot: Snapshot, record: PlanRecord) -> Iterator[Advice]:
    """Room that is kept only so that nothing restarts."""
    if not (held := record.adapters):
        return
    needed = room_for(snapshot.resource.spec, shape_from_json(record.model_shape), None, ())
    if needed is None or needed.slots * needed.rank < held.slots * held.rank:
        yield Advice(
            reason="SpareAdapterRoom",
            message=f"the pods keep room for {held.slots} adapters of rank {held.rank}, which costs memory "
            f"and speed: {_HOW} to replace them with pods that have only what is needed",
        )
