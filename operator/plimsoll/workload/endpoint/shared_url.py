"""`endpoint.sharedName`: an nginx that sends each request, unchanged, to the Service of the model it names.

vllm-router's multi-model mode will not do: it lists models in a format of its own, cannot ask a server with
a key for its names, and sends a request for an unknown model to any server.
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.deployment import ApiKeyReference, InferenceDeploymentSpec
from plimsoll.api.resource import Resource
from plimsoll.vllm.flags import read_flags
from plimsoll.workload import objects
from plimsoll.workload.endpoint import proxy
from plimsoll.workload.endpoint.helpers import paired_pods
from plimsoll.workload.names import service_name
from plimsoll.workload.templates import pull_secrets
from plimsoll.workload.user_flags import drain_seconds

# The top-level "model" of a JSON object. Groups 2 and 3 skip a string and a nested value.
_IN_JSON = (
    r"^\s*+\{(?:[^\x22{}\[\]]++|(?!\x22model\x22\s*+:)(?2)|(?3))*+\x22model\x22\s*+:\s*+\x22([^\x22]*+)\x22"
    r"(?(DEFINE)(\x22(?:[^\x22\x5c]++|\x5c.)*+\x22)([{\[](?:[^\x22{}\[\]]++|(?2)|(?3))*+[}\]]))"
)
_IN_FORM = r"(?s)^--.*?; name=\x22model\x22\x0d\x0a(?:[^\x0d]++\x0d\x0a)*+\x0d\x0a([^\x0d]*+)"


class Member(NamedTuple):
    """A resource under a shared name, and the specs that its workloads run, the newest last."""

    resource: Resource
    specs: Sequence[InferenceDeploymentSpec]

    @property
    def models(self) -> dict[str, ApiKeyReference | None]:
        """The names that it answers to, and the key of each."""
        return {name: spec.endpoint.api_key_from for spec in self.specs for name in _served_names(spec)}

    @property
    def adapters(self) -> list[str]:
        """Their names. As for the pods, the list counts as it is written, whatever else is frozen."""
        specs = [*self.specs[:-1], self.resource.spec if self.resource.is_valid else self.specs[-1]]
        return list(dict.fromkeys(each.name for spec in specs for each in spec.model.adapters))


def name_holders(members: Sequence[Member]) -> dict[str, int]:
    """Which member answers to each name. No adapter takes one from a model, or from an older adapter."""
    holders = {name: index for index, each in enumerate(members) for name in each.models}
    for index, each in enumerate(members):
        for name in each.adapters:
            holders.setdefault(name, index)
    return holders


def _served_names(spec: InferenceDeploymentSpec) -> list[str]:
    return spec.model.served_names or [spec.model.id]


def deployment_name(shared_name: str) -> str:
    """Of all its objects but the Service."""
    return f"{shared_name}-shared"


def shared_selector(shared_name: str) -> dict[str, str]:
    """Of its pods."""
    return {names.SHARED_LABEL: shared_name}


def _error(status: int, kind: str, message: str) -> str:
    return f"return {status} '{json.dumps({'error': {'message': message, 'type': kind, 'code': status}})}';"


def _directives(
    members: Sequence[Member], hosts: Sequence[str], keys: Sequence[ApiKeyReference]
) -> Iterator[str]:
    models = [
        (name, members[index].models.get(name, members[index].specs[-1].endpoint.api_key_from), index)
        for name, index in name_holders(members).items()
    ]
    yield f"client_body_buffer_size {proxy.MOST_BODY_BYTES};"  # one that went to a file could not be read
    yield "client_body_in_single_buffer on;"
    yield f'map $request_body $model {{ "~{_IN_JSON}" $1; "~{_IN_FORM}" $1; }}'
    yield "map $model $member {"
    yield "  default 127.0.0.1:8001;"
    for name, _, index in models:  # a map's plain keys would ignore case; JSON may escape a slash
        pattern = "".join(
            r"\x5c?/" if each == "/" else each if each.isalnum() else f"[{each}]" for each in name
        )
        yield f'  "~^{pattern}$" member-{index};'
    yield "}"
    yield from (
        f"upstream member-{n} {{ server {host}:{names.ENGINE_PORT}; }}" for n, host in enumerate(hosts)
    )
    yield from map(proxy.key_check, range(len(keys)))
    yield "variables_hash_max_size 8192;"
    yield "variables_hash_bucket_size 128;"
    for number, (name, key, _) in enumerate(models):
        entry = json.dumps({"id": name, "object": "model", "created": 0, "owned_by": "vllm"})
        yield f"map {f'$has_key_{keys.index(key)}' if key else 1} $m{number} {{ 1 ',{entry}'; }}"
    yield f'map "{"".join(f"$m{number}" for number in range(len(models)))}" $listed {{ "~^,(.*)" $1; }}'
    refused = _error(401, "AuthenticationError", "No model here takes this API key.")
    yield from (
        "server {",
        f"  listen {names.ENGINE_PORT};",
        "  proxy_set_header Connection close;",
        "  location = /readiness { return 200; }",
        "  location = /health { return 200; }",
        "  location = /v1/models {",
        f'    if ($listed = "") {{ {refused} }}',
        '    return 200 \'{"object": "list", "data": [$listed]}\';',
        "  }",
        "  location = /read-body { internal; return 204; }",
        "  location / { mirror /read-body; proxy_pass http://$member; }",  # a mirror has the body read first
        "}",
    )
    unknown = _error(404, "NotFoundError", "The request names no model of this URL: see /v1/models.")
    yield f"server {{ listen 127.0.0.1:8001; {unknown} }}"


def shared_objects(
    shared_name: str, members: Sequence[Member], callers: Object | None, image: str
) -> list[Object]:
    """Every member owns them, so they go with the last. `callers` is the rule of their NetworkPolicy."""
    first, labels = members[0].resource, shared_selector(shared_name)
    owner = {"apiVersion": names.API_VERSION, "kind": "InferenceDeployment"}
    resources = [each.resource for each in members]
    metadata: Object = {
        "name": deployment_name(shared_name),
        "namespace": first.namespace,
        "labels": labels | {names.MANAGED_BY_LABEL: names.MANAGER},
        "annotations": {names.MEMBERS_ANNOTATION: ",".join(each.name for each in resources)},
    }
    if first.uid:
        metadata["ownerReferences"] = [owner | {"name": each.name, "uid": each.uid} for each in resources]
    hosts = [f"{service_name(each.name)}.{each.namespace}.svc" for each in resources]
    used = (key for each in members for key in each.models.values() if key)
    keys = list({(key.name, key.key): key for key in used}.values())
    specs = [each.specs[-1] for each in members]
    template = proxy.proxy_template(
        proxy.Proxy(image, list(_directives(members, hosts, keys)), hosts, keys),
        max(drain_seconds(read_flags(each.engine.args)) for each in specs),
        pull_secrets(specs[0]),
    )
    return [
        *([objects.network_policy(metadata, labels, [callers])] if callers else ()),
        objects.service(first, labels) | {"metadata": metadata | {"name": shared_name}},
        *paired_pods(metadata, labels, template),
    ]
