"""Manifests as cases: the command of each pod that `plimsoll render` prints."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plimsoll.api.names import ENGINE_CONTAINER
from plimsoll.errors import PlimsollError
from plimsoll.preview.files import config_map_key, plan_offline, read_inputs
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.replica import Replica
from tools.vllm_oracle.cases import Case, Gpu

# What the kubelet and LeaderWorkerSet would put in.
_VARIABLES = {"LWS_WORKER_INDEX": "1", "LWS_LEADER_ADDRESS": "127.0.0.1", "VLLM_HOST_IP": "127.0.0.1"}
_PATH_IN_THE_POD = "VLLM_CACHE_ROOT"


@dataclass(frozen=True)
class Rendered:
    """A case, and the replica that we sized for it."""

    case: Case
    replica: Replica


def rendered(files: list[str], configs: Path | None, scratch: Path) -> Iterator[Rendered]:
    """A model's files come from its ConfigMap, or else from `configs`. They are gathered under `scratch`."""
    inventory, policy = read_inputs(files, "default", None)
    for planned in plan_offline(inventory, policy, inventory.resources).deployments:
        resource, outcome, name = planned.resource, planned.outcome, "/".join(planned.resource.key)
        if not (outcome.objects and outcome.decision and outcome.decision.chosen):
            raise PlimsollError(f"{name} has no pods to judge: `plimsoll plan` says why")
        key, folder = config_map_key(resource), scratch / name
        texts = inventory.config_maps[key] if key else _model_files(resource.spec.model.id, configs)
        folder.mkdir(parents=True)
        for file, text in texts.items():
            (folder / Path(file).name).write_text(text)
        replica = outcome.decision.chosen.sizing.replica
        for suffix, template in _templates(outcome.objects[0]).items():
            yield Rendered(_case(name + suffix, folder, replica, template), replica)


def _model_files(model_id: str, configs: Path | None) -> dict[str, str]:
    stem = model_id.replace("/", "--")
    if configs and (configs / stem).is_dir():
        return {each.name: each.read_text() for each in (configs / stem).glob("*.json")}
    if not (configs and (configs / f"{stem}.json").is_file()):
        raise PlimsollError(f"no config for {model_id}: give --configs a folder with {stem}.json or {stem}/")
    sidecars = {each.name.removeprefix(f"{stem}."): each for each in configs.glob(f"sidecars/{stem}.*.json")}
    paths = {"config.json": configs / f"{stem}.json", **sidecars}
    return {name: path.read_text() for name, path in paths.items()}


def _templates(workload: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if group := workload["spec"].get("leaderWorkerTemplate"):
        return {"/leader": group["leaderTemplate"], "/worker": group["workerTemplate"]}
    return {"": workload["spec"]["template"]}


def _case(name: str, folder: Path, replica: Replica, template: dict[str, Any]) -> Case:
    container = next(each for each in template["spec"]["containers"] if each["name"] == ENGINE_CONTAINER)
    stated = {each["name"]: each["value"] for each in container["env"] if "value" in each}
    variables = stated | _VARIABLES
    limits = container["resources"]["limits"]
    gpu, memory = replica.gpu, estimate_memory(replica)
    return Case(
        id=name,
        model=str(folder),
        gpu=Gpu(f"NVIDIA {gpu.name}", gpu.memory_bytes, gpu.compute_capability),
        args=[re.sub(r"\$\((\w+)\)", lambda m: variables.get(m[1], m[0]), arg) for arg in container["args"]],
        gpus=sum(int(count) for resource, count in limits.items() if resource.startswith("nvidia.com/")),
        env={
            name: value
            for name, value in stated.items()
            if name.startswith("VLLM_") and name != _PATH_IN_THE_POD
        },
        overhead_bytes=memory.budget_bytes - memory.weights_bytes - memory.kv_cache_bytes,
    )
