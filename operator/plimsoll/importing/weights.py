"""Which model a workload serves, and where its weights are."""

import re
from dataclasses import dataclass
from posixpath import join, relpath

from plimsoll.api.base import Object
from plimsoll.importing.kinds import KSERVE_FOLDER
from plimsoll.importing.launch import Launch, mount_of
from plimsoll.importing.notes import NoteKind, Notes, NotImportableError
from plimsoll.importing.variables import is_known, sources
from plimsoll.importing.workloads import Workload
from plimsoll.json_values import at, items
from plimsoll.models import catalogue

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_HUB_CACHE_FOLDER = re.compile(r"models--([\w.-]+?)--([\w.-]+)")


@dataclass(frozen=True)
class Weights:
    """`fields` are those of spec.model. `volume` is the name that the weights' volume had in the pod."""

    fields: Object
    volume: str | None = None


def find_weights(
    workload: Workload, launch: Launch, name: str, notes: Notes, *, allow_privileged: bool
) -> Weights:
    """Raises NotImportableError where the manifest does not say."""
    place = launch.model
    if not place:
        raise NotImportableError("its command names no model: name one")
    if not is_known(place):
        raise NotImportableError(
            f"its model comes from {sources(place)}, whose value is not in the input: add the ConfigMap that "
            "sets it, or write the model out"
        )
    if place.startswith(KSERVE_FOLDER) and workload.weights_uri:
        place = join(workload.weights_uri, relpath(place, KSERVE_FOLDER)).removesuffix("/.")
    scheme, _, rest = place.partition("://")
    if scheme == "hf":
        repository, _, revision = rest.partition(":")
        return Weights({"id": repository} | ({"revision": revision} if revision else {}))
    if _HUB_ID.fullmatch(place):
        return Weights({"id": place})
    model_id = _identify(place, launch.values("served-model-name"))
    source, volume = _source(workload, launch, place, notes)
    is_on_host = "hostPath" in source.get("volume", {}) and not allow_privileged
    if is_on_host or not source:
        cause = (
            "on the node's disk (hostPath), which needs --allow-privileged"
            if is_on_host
            else "on no volume or bucket that Plimsoll can read"
        )
        if not model_id:
            raise NotImportableError(f"its model {place} is {cause}: put it on a PersistentVolumeClaim")
        notes.add(
            NoteKind.CHANGED,
            f"{place} is {cause}, so {model_id} is downloaded from the Hub: check that it is the same, or "
            "set model.source",
        )
        return Weights({"id": model_id})
    if model_id:
        notes.add(
            NoteKind.ASSUMED,
            f"{place} is sized as {model_id}, by its name: if it is not, give its config.json in "
            "model.configFrom",
        )
        return Weights({"id": model_id, "source": source}, volume)
    where = f" -n {workload.namespace}" if workload.namespace else ""
    notes.add(
        NoteKind.TO_DO,
        f"sizing needs the config.json of {place}: kubectl create configmap {name}-config{where} "
        "--from-file=config.json; or put the model's Hub id in model.id, and remove model.configFrom",
    )
    return Weights({"id": workload.name, "configFrom": {"name": f"{name}-config"}, "source": source}, volume)


def _source(workload: Workload, launch: Launch, place: str, notes: Notes) -> tuple[Object, str | None]:
    scheme, _, rest = place.partition("://")
    if scheme in ("s3", "gs", "az"):
        if workload.weights_uri:
            notes.add(
                NoteKind.TO_DO,
                "vLLM reads the bucket itself: give it KServe's storage credentials in engine.env",
            )
        return {"uri": place}, None
    if scheme == "pvc":
        claim, _, path = rest.partition("/")
        return {"volume": {"persistentVolumeClaim": {"claimName": claim}}, "path": path}, None
    if scheme == "oci":
        notes.add(NoteKind.ASSUMED, "the cluster has image volumes, which mount the model's image")
        return {"volume": {"image": {"reference": rest}}, "path": "models"}, None
    mount, path = mount_of(launch.container, place) or ({}, "")
    for volume in items(workload.template, "spec", "volumes"):
        if volume["name"] == mount.get("name"):
            return {
                "volume": {key: each for key, each in volume.items() if key != "name"},
                "path": path,
            }, volume["name"]
    for template in items(workload.body, "spec", "volumeClaimTemplates"):
        if mount and at(template, "metadata", "name") == mount["name"]:
            claim = f"{mount['name']}-{workload.name}-0"
            notes.add(
                NoteKind.CHANGED,
                f"all replicas read the first one's claim, {claim}: across nodes it must be ReadOnlyMany or "
                "ReadWriteMany",
            )
            return {"volume": {"persistentVolumeClaim": {"claimName": claim}}, "path": path}, mount["name"]
    return {}, None


def _identify(place: str, served_names: tuple[str, ...]) -> str | None:
    """The folder's name says more than a served name, which may be any alias."""
    ids = {each.lower(): each for each in catalogue.model_ids()}
    by_name = {key.partition("/")[2]: each for key, each in reversed(ids.items())}
    if cached := _HUB_CACHE_FOLDER.search(place):
        return f"{cached[1]}/{cached[2]}"
    parts = place.rstrip("/").split("/")
    for text in ("/".join(parts[-2:]), parts[-1].replace("--", "/"), *served_names):
        if found := ids.get(text.lower()) or by_name.get(text.lower()):
            return found
    return next((each for each in served_names if "/" in each and _HUB_ID.fullmatch(each)), None)
