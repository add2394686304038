"""The pod's volumes: the weights' and the download cache's become fields, and the rest keep their paths."""

import re
from posixpath import join
from typing import Any

from plimsoll.api.base import Object
from plimsoll.importing.launch import Launch, mount_of
from plimsoll.importing.notes import NoteKind, Notes
from plimsoll.importing.workloads import Surroundings, Workload
from plimsoll.json_values import at, items, mapping
from plimsoll.workload.args import WEIGHTS_MOUNT
from plimsoll.workload.names import claim_name
from plimsoll.workload.pod import HOME

_OUR_VOLUMES = ("shm", "tmp", "home", "cache", "weights")
_CACHE = f"{HOME}/.cache"
_ROOTS_HOME = re.compile(r"(?<![\w./-])/root(?![\w.-])")


def carry_storage(
    workload: Workload, launch: Launch, weights: str | None, spec: Object, around: Surroundings, notes: Notes
) -> None:
    """`weights` names the volume that model.source has taken over."""
    pod = spec["podTemplate"]["spec"]
    engine, others = pod["containers"][0], pod["containers"][1:] + pod["initContainers"]
    volumes = {each["name"]: each for each in items(workload.template, "spec", "volumes")}
    for template in items(workload.body, "spec", "volumeClaimTemplates"):
        if (name := at(template, "metadata", "name")) != weights:
            volumes[name] = {
                "name": name,
                "ephemeral": {"volumeClaimTemplate": {"spec": mapping(template, "spec")}},
            }
            notes.add(NoteKind.CHANGED, f"each pod's claim {name} starts empty, and is deleted with the pod")
    cache = _carry_cache(launch, volumes, weights, others, spec)
    renamed = {name: f"own-{name}" for name in volumes if name in _OUR_VOLUMES}
    renamed |= {name: ours for name, ours in ((weights, "weights"), (cache, "cache")) if name}

    used = str([spec["engine"]["args"], spec["engine"]["env"]])
    engine["volumeMounts"] = []
    for mount in launch.container.get("volumeMounts", ()):
        name, path = mount["name"], mount["mountPath"].rstrip("/") or "/"
        is_scratch = not volumes.get(name, {}).keys() - {"name", "emptyDir"}
        is_shared = any(at(each, "name") == name for other in others for each in items(other, "volumeMounts"))
        is_a_field = name in (weights, cache)
        if path == "/dev/shm" or (is_scratch and not is_shared and not is_a_field and _is_ours(path)):
            continue  # Plimsoll mounts its own
        if path == WEIGHTS_MOUNT and "volume" in spec["model"].get("source", {}):
            if name != weights or (mount.get("subPath") and path in used):
                notes.add(
                    NoteKind.LEFT_OUT,
                    f"the mount of {name} at {path}, where the weights' whole volume goes: mount it "
                    "elsewhere",
                )
        elif not is_a_field or path in used:
            engine["volumeMounts"].append(mount | {"mountPath": _moved(mount["mountPath"])})
    spec["engine"] |= {key: _moved(spec["engine"][key]) for key in ("args", "env")}
    if _ROOTS_HOME.search(
        f"{used} {[each['mountPath'] for each in launch.container.get('volumeMounts', ())]}"
    ):
        notes.add(NoteKind.CHANGED, f"vLLM does not run as root, so what was under /root is under {HOME}")

    mounted = {each["name"] for container in (engine, *others) for each in container.get("volumeMounts", ())}
    pod["volumes"] = [
        each | {"name": renamed.get(name, name)}
        for name, each in volumes.items()
        if name in mounted - {weights, cache}
    ]
    for container in (engine, *others):
        mounts = container.get("volumeMounts", ())
        container["volumeMounts"] = [
            each | {"name": renamed.get(each["name"], each["name"])} for each in mounts
        ]
    for claim in filter(None, map(claim_name, volumes.values())):
        modes = items(around.named("PersistentVolumeClaim", workload.namespace, claim), "spec", "accessModes")
        if modes and not any("Many" in str(each) for each in modes):
            notes.add(
                NoteKind.TO_DO,
                f"the claim {claim} attaches to one node or pod, and the old pods hold it: give the new "
                "ones a copy, or room on that node",
            )


def _is_ours(path: str) -> bool:
    return path == "/tmp" or bool(_ROOTS_HOME.match(path))


def _moved(value: Any) -> Any:
    if isinstance(value, list):
        return [_moved(each) for each in value]
    if isinstance(value, dict):
        return {key: _moved(each) for key, each in value.items()}
    return _ROOTS_HOME.sub(HOME, value) if isinstance(value, str) else value


def _carry_cache(
    launch: Launch, volumes: dict[str, Object], weights: str | None, others: list[Object], spec: Object
) -> str | None:
    """The claim that downloads go to, with its files where they are. Returns its volume's name."""
    values = launch.variables.values | launch.exported
    stated = [*launch.values("download-dir"), *filter(None, map(values.get, ("HF_HUB_CACHE", "HF_HOME")))]
    folder = stated[0] if stated else join(values["HOME"], ".cache/huggingface")
    mount, inside = mount_of(launch.container, folder) or ({}, "")
    name = None if mount.get("readOnly") else mount.get("name")
    writers = (each for other in others for each in other.get("volumeMounts", ()) if not each.get("readOnly"))
    if claim_name(volumes.get(weights or "", {})) and any(each["name"] == weights for each in writers):
        name = weights  # which is writable only as the cache
    if not name or not (claim := claim_name(volumes.get(name, {}))):
        return None
    spec["model"]["cache"] = {"claimName": claim}
    if not stated and name == mount.get("name") and inside != "huggingface":
        spec["engine"]["env"].append({"name": "HF_HOME", "value": join(_CACHE, inside).rstrip("/")})
    return str(name)
