"""A pod's volumes, as folders of this machine."""

from pathlib import Path

from plimsoll.api.base import Object
from plimsoll.api.kinds import VOLUME, VOLUME_CLAIM
from plimsoll.sandbox.errors import ContainerConfigError
from plimsoll.sandbox.patient_api import PatientApi
from plimsoll.sandbox.pods.command_line import pod_fields, stored_data


async def volume_folder(api: PatientApi, pod: Object, volume: Object, pod_ip: str, pod_folder: Path) -> Path:
    """Those that belong to the pod are made under `pod_folder`, and outlive a restart of its container."""
    files: dict[str, bytes] = {}
    match volume:
        case {"hostPath": {"path": path}} | {"local": {"path": path}}:
            return Path(path)
        case {"persistentVolumeClaim": {"claimName": name}}:
            claim = await api.get(VOLUME_CLAIM.path(pod["metadata"]["namespace"], name))
            if not (bound := claim.get("spec", {}).get("volumeName")):
                raise ContainerConfigError(f'persistentvolumeclaim "{name}" is not bound')
            stored = await api.get(VOLUME.path("", bound))
            return await volume_folder(
                api, pod, {"name": bound, **stored.get("spec", {})}, pod_ip, pod_folder
            )
        case {"downwardAPI": {"items": items}}:
            fields = pod_fields(pod, pod_ip)
            files = {each["path"]: fields.get(each["fieldRef"]["fieldPath"], "").encode() for each in items}
        case {"secret": source} | {"configMap": source}:
            kind, name = "secret" if "secret" in volume else "configMap", source.get("secretName")
            data = await stored_data(api, pod, kind, name or source["name"], optional=source.get("optional"))
            wanted = (
                each for each in source.get("items", ()) if each["key"] in data or not source.get("optional")
            )
            files = (
                {each["path"]: data.get(each["key"], b"") for each in wanted} if "items" in source else data
            )
        case {"projected": {"sources": sources}}:
            for source in sources:
                await volume_folder(api, pod, {"name": volume["name"], **source}, pod_ip, pod_folder)
        case {"serviceAccountToken": {"path": path}}:
            account = pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"]
            files = {path: (await api.token(*account)).encode()}
        case {"emptyDir": _}:
            pass
        case _:
            raise ContainerConfigError(
                f"the sandbox cannot mount the volume {volume['name']}: use a claim of a hostPath volume"
            )
    folder = pod_folder / str(volume["name"])
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.new").write_bytes(content)
        (folder / f"{name}.new").replace(folder / name)  # a reader never sees half of it
    return folder
