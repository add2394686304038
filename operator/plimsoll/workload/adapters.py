"""LoRA adapters: the room that pods keep for them, and the list that tells the pods which to load."""

import json
from collections.abc import Collection, Iterable, Sequence

from plimsoll.api.base import Object
from plimsoll.api.deployment import Adapter, InferenceDeploymentSpec, ModelSpec
from plimsoll.api.hashing import short_hash
from plimsoll.api.names import ENGINE_CONTAINER
from plimsoll.api.record import AdapterRoom, PlanRecord
from plimsoll.api.validation import SpecError
from plimsoll.in_pod import ADAPTERS, ADAPTERS_VARIABLE
from plimsoll.sizing.architecture.model import ModelShape, shape_from_json
from plimsoll.sizing.memory.weights import whole_adapter_bytes
from plimsoll.vllm.flags import Flags, count_flag, read_flags, switch_flag, without_flags
from plimsoll.workload.args import WEIGHTS_MOUNT
from plimsoll.workload.merge import merged
from plimsoll.workload.middleware import is_rust
from plimsoll.workload.names import adapter_list_name, claim_name
from plimsoll.workload.user_flags import ARGS_PATH, user_flags

_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # those that --max-lora-rank takes
_USUAL_RANK, _USUAL_EXPERT_RANK = 64, 16  # every expert has its own factors, so their room is dear
_FEWEST_SLOTS = 4
_LIST_MOUNT, _VOLUME_MOUNTS, _COPIES = "/adapters/list", "/adapters/volumes", "/tmp/plimsoll-adapters"
_SPARE_FILE_BYTES = 64 * 2**20
_RUNTIME_LOADING = "VLLM_ALLOW_RUNTIME_LORA_UPDATING"
_OURS = ("enable-lora", "max-loras", "max-lora-rank", "api-server-count")
_REFUSED_FLAGS = {
    "lora-modules": "list those in model.adapters too",
    "worker-extension-cls": "vLLM accepts only one, and Plimsoll needs it to load the adapters; remove it",
}


def check_adapters(spec: InferenceDeploymentSpec) -> None:
    """Raises SpecError for what adapters cannot be had with."""
    if not (adapters := spec.model.adapters):
        return
    taken, flags = list(spec.model.served_names or [spec.model.id]), user_flags(spec)
    most_rank = count_flag(flags, "max-lora-rank", _RANKS[-1])
    for index, each in enumerate(adapters):
        path = ("spec", "model", "adapters", index)
        if each.name in taken:
            raise SpecError((*path, "name"), f"the model or another adapter is named {each.name}: rename one")
        if each.source and ".." in (each.source.path or "").split("/"):
            raise SpecError((*path, "source", "path"), "it points outside the volume: write it without ..")
        if each.source and each.source.volume is not None and not _kinds(each.source.volume):
            raise SpecError((*path, "source", "volume"), "it is empty: name a claim or another volume")
        if (each.rank or 0) > most_rank:
            raise SpecError((*path, "rank"), f"it is above --max-lora-rank {most_rank}: remove that flag")
        taken.append(each.name)
    _check_engine(spec, flags)


def _check_engine(spec: InferenceDeploymentSpec, flags: Flags) -> None:
    refused = {name: fix for name, fix in _REFUSED_FLAGS.items() if name in flags}
    if not switch_flag(flags, "enable-lora", True):
        refused["no-enable-lora"] = "remove it"
    if count_flag(flags, "api-server-count", 1) > 1:
        refused["api-server-count"] = "each server would have adapters of its own; remove it"
    for name, fix in refused.items():
        raise SpecError(ARGS_PATH, f"--{name} is not allowed with model.adapters: {fix}")
    if is_rust(spec):
        raise SpecError(
            ("spec", "engine", "env"),
            "the Rust front end cannot load adapters: remove VLLM_USE_RUST_FRONTEND",
        )
    for index, variable in enumerate(spec.engine.env):
        if variable.name == _RUNTIME_LOADING and variable.value not in ("0", "false", "False"):
            raise SpecError(
                ("spec", "engine", "env", index),
                f"{_RUNTIME_LOADING} would let callers load and unload adapters: remove it",
            )


def _kinds(volume: Object) -> Object:
    return {kind: source for kind, source in volume.items() if kind != "name" and source is not None}


def _mountable(volume: Object) -> Object:
    """One spelling for each volume, which the pod cannot write to, nor wait for if it is missing."""
    if claim := claim_name(volume):
        return {"persistentVolumeClaim": {"claimName": claim, "readOnly": True}}
    optional = {kind: {"optional": True} for kind in ("configMap", "secret") if volume.get(kind)}
    return merged(_kinds(volume), optional)


def volume_of(adapter: Adapter, model: ModelSpec) -> Object | None:
    """What must be mounted for it, besides the model's own volume."""
    own, models = (each.source.volume if each.source else None for each in (adapter, model))
    return None if own is None or (models and _mountable(models) == _mountable(own)) else _mountable(own)


def _slots(adapters: Sequence[Adapter]) -> int:
    return max(_FEWEST_SLOTS, 1 << (len(adapters) - 1).bit_length())


def _rank(wanted: int) -> int:
    return next(each for each in _RANKS if each >= wanted)


def asked_of_pods(model: ModelSpec) -> object:
    """All of the list that the pods depend on. Most edits of the list leave it as it is."""
    ranks = [each.rank for each in model.adapters]
    volumes = {short_hash(volume) for each in model.adapters if (volume := volume_of(each, model))}
    return _slots(model.adapters), _rank(max(each or 0 for each in ranks)), None in ranks, sorted(volumes)


def room_for(
    spec: InferenceDeploymentSpec,
    model: ModelShape,
    held: AdapterRoom | None,
    missing_claims: Collection[str],
) -> AdapterRoom | None:
    """It never shrinks from what running pods have `held`, as that would replace them."""
    adapters, flags = spec.model.adapters, read_flags(spec.engine.args)
    if not (adapters or held):
        return None
    usual = _USUAL_EXPERT_RANK if model.is_moe else _USUAL_RANK
    ranks = [*(_rank(each.rank or usual) for each in adapters), held.rank if held else 0]
    rank = count_flag(flags, "max-lora-rank", max(ranks))
    wanted = [*(held.volumes if held else ()), *filter(None, (volume_of(a, spec.model) for a in adapters))]
    # A pod waits for ever for a claim that is not there.
    volumes = {short_hash(each): each for each in wanted if claim_name(each) not in missing_claims}
    return AdapterRoom(
        slots=count_flag(flags, "max-loras", max(_slots(adapters), held.slots if held else 0)),
        rank=rank,
        adapter_bytes=held.adapter_bytes if held and held.rank == rank else whole_adapter_bytes(model, rank),
        volumes=[volumes[key] for key in sorted(volumes)],
    )


def with_lora_flags(spec: InferenceDeploymentSpec, room: AdapterRoom | None) -> InferenceDeploymentSpec:
    """The spec with the room in its arguments, from which it is both sized and rendered."""
    if room is None:
        return spec
    ours = [
        *("--enable-lora", "--max-loras", str(room.slots), "--max-lora-rank", str(room.rank)),
        *("--api-server-count", "1"),  # data parallelism would start several
        *("--worker-extension-cls", f"{ADAPTERS}.Worker"),
    ]
    engine = spec.engine.model_copy(update={"args": [*ours, *without_flags(spec.engine.args, _OURS)]})
    return spec.model_copy(update={"engine": engine})


def list_key(model: ModelSpec) -> str:
    """Each base model has its own list, so that while one replaces another, both keep their adapters."""
    return f"{short_hash(model.id, model.revision, model.source and model.source.to_object())}.json"


def with_adapters(template: Object, name: str, model: ModelSpec, record: PlanRecord) -> Object:
    """Goes over the users' templates, so that none of them can open vLLM's own loading to callers."""
    room, shape = record.adapters, shape_from_json(record.model_shape)
    assert room
    settings = {
        "list": f"{_LIST_MOUNT}/{list_key(model)}",
        "copies": _COPIES,
        "maxRank": room.rank,
        # In 32 bits, and with the two embedding tables that trainers save beside it.
        "maxBytes": 2 * room.adapter_bytes + 8 * shape.vocab_size * shape.hidden_size + _SPARE_FILE_BYTES,
        "hiddenSize": shape.hidden_size if shape.understood else 0,
    }
    variables = {ADAPTERS_VARIABLE: json.dumps(settings), _RUNTIME_LOADING: "0"}
    volumes = [{"name": "adapter-list", "configMap": {"name": adapter_list_name(name), "optional": True}}]
    mounts = [{"name": "adapter-list", "mountPath": _LIST_MOUNT, "readOnly": True}]
    # One claim cannot back two volumes of a pod.
    claimed = {claim_name(each): each["name"] for each in template["spec"]["volumes"] if claim_name(each)}
    for each in room.volumes:
        volume_name = claimed.get(claim_name(each), f"adapters-{short_hash(each)}")
        volumes += [each | {"name": volume_name}] * (claim_name(each) not in claimed)
        mounts.append({"name": volume_name, "mountPath": _mount_path(each), "readOnly": True})
    env = [{"name": key, "value": value} for key, value in variables.items()]
    container = {"name": ENGINE_CONTAINER, "env": env, "volumeMounts": mounts}
    return merged(template, {"spec": {"containers": [container], "volumes": volumes}})


def _mount_path(volume: Object) -> str:
    return f"{_VOLUME_MOUNTS}/{short_hash(volume)}"


def listed(model: ModelSpec) -> list[dict[str, str]]:
    """As the pods read them. `version` changes with the source, and the pods report under it."""
    entries = []
    for each in model.adapters:
        if each.source is None:
            entry = {"id": each.id or "", "revision": each.revision}
        elif each.source.uri:
            entry = {"uri": each.source.uri}
        else:
            mount = _mount_path(volume) if (volume := volume_of(each, model)) else WEIGHTS_MOUNT
            entry = {"mount": mount, "path": (each.source.path or "").strip("/")}
        entries.append({"name": each.name, "version": short_hash(each.name, entry), **entry})
    return entries


def list_data(models: Iterable[ModelSpec]) -> dict[str, str]:
    """The ConfigMap's data. Of two lists for one base model, the later counts."""
    return {list_key(each): json.dumps(listed(each), indent=1) for each in models}
