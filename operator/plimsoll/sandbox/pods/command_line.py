"""A container's variables and command line, as a kubelet hands them over."""

import base64
import re
from collections.abc import Mapping

from plimsoll.api.base import Object
from plimsoll.sandbox.errors import ContainerConfigError
from plimsoll.sandbox.patient_api import PatientApi

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


def pod_fields(pod: Object, pod_ip: str) -> dict[str, str]:
    """What the downward API offers, by field path."""
    metadata = pod["metadata"]
    return {
        **{f"metadata.{key}": metadata[key] for key in ("name", "namespace", "uid")},
        **{
            f"metadata.{kind}['{key}']": value
            for kind in ("labels", "annotations")
            for key, value in metadata.get(kind, {}).items()
        },
        "spec.nodeName": pod["spec"]["nodeName"],
        "status.podIP": pod_ip,
    }


async def stored_data(
    api: PatientApi, pod: Object, kind: str, name: str, *, optional: bool
) -> dict[str, bytes]:
    """The data of a `secret` or `configMap` in the pod's namespace."""
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/{kind.lower()}s/{name}"
    if not (found := await api.get(path)):
        if optional:
            return {}
        raise ContainerConfigError(f'{kind.lower()} "{name}" not found')
    decode = base64.b64decode if kind == "secret" else str.encode
    return {key: decode(value) for key, value in (found.get("data") or {}).items()}


async def environment(
    api: PatientApi, pod: Object, container: Object, pod_ip: str, *, all_optional: bool = False
) -> dict[str, str]:
    """`envFrom`, then `env` in order: each entry sees only those before it."""
    variables: dict[str, str] = {}

    async def data(kind: str, reference: Object) -> dict[str, str]:
        optional = all_optional or reference.get("optional", False)
        stored = await stored_data(api, pod, kind, reference["name"], optional=optional)
        if "key" in reference and reference["key"] not in stored and not optional:
            raise ContainerConfigError(f"couldn't find key {reference['key']} in {kind} {reference['name']}")
        return {key: value.decode(errors="replace") for key, value in stored.items()}

    for entry in container.get("envFrom", ()):
        kind = "secret" if "secretRef" in entry else "configMap"
        found = await data(kind, entry[f"{kind}Ref"])
        variables |= {entry.get("prefix", "") + key: value for key, value in found.items()}
    for entry in container.get("env", ()):
        match entry.get("valueFrom"):
            case None:
                variables[entry["name"]] = _expand(entry.get("value", ""), variables)
            case {"fieldRef": {"fieldPath": path}}:
                variables[entry["name"]] = pod_fields(pod, pod_ip).get(path, "")
            case {"secretKeyRef": reference} | {"configMapKeyRef": reference}:
                found = await data(
                    "secret" if "secretKeyRef" in entry["valueFrom"] else "configMap", reference
                )
                if reference["key"] in found:
                    variables[entry["name"]] = found[reference["key"]]
    return variables


def command_line(container: Object, variables: Mapping[str, str]) -> list[str]:
    """`command` and `args`, with `$(NAME)` expanded."""
    return [_expand(word, variables) for word in (*container.get("command", ()), *container.get("args", ()))]


def _expand(text: str, variables: Mapping[str, str]) -> str:
    return _REFERENCE.sub(lambda match: "$" if match[0] == "$$" else variables.get(match[1], match[0]), text)
