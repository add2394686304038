"""Who may call the model: checks on `spec.endpoint`, and the rules of its NetworkPolicy."""

from collections.abc import Iterable
from contextlib import suppress

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec, NetworkPolicySpec
from plimsoll.api.validation import FieldPath, SpecError
from plimsoll.vllm.flags import read_flags
from plimsoll.workload.names import pod_selector
from plimsoll.workload.templates import check_types

_NAMESPACE_LABEL = "kubernetes.io/metadata.name"
_SELECTOR = {
    "matchLabels": {"*": str},
    "matchExpressions": [{"key!": str, "operator!": str, "values": [str]}],
}
_PEER: dict[str, Object] = {
    "podSelector": _SELECTOR,
    "namespaceSelector": _SELECTOR,
    "ipBlock": {"cidr!": str, "except": [str]},
}


def check_endpoint(spec: InferenceDeploymentSpec) -> None:
    """Refuses what would leave the endpoint more open than it reads. The pod template is checked first."""
    if policy := spec.endpoint.network_policy:
        for index, peer in enumerate(policy.allow_from):
            _check_peer(peer, ("spec", "endpoint", "networkPolicy", "allowFrom", index))
    if spec.endpoint.api_key_from and has_own_key(spec):
        raise SpecError(
            ("spec", "endpoint", "apiKeyFrom"),
            f"--api-key or {names.API_KEY_VARIABLE} is set too, and would replace this key: remove it",
        )


def has_own_key(spec: InferenceDeploymentSpec) -> bool:
    """Whether vLLM is given an API key other than by `endpoint.apiKeyFrom`."""
    variables = [each.name for each in spec.engine.env]
    with suppress(AttributeError, KeyError, TypeError):  # a malformed template is refused elsewhere
        for container in ((spec.pod_template or {}).get("spec") or {}).get("containers") or ():
            if container["name"] == names.ENGINE_CONTAINER:
                variables += [each["name"] for each in container.get("env") or ()]
    return names.API_KEY_VARIABLE in variables or "api-key" in read_flags(spec.engine.args)


def _check_peer(peer: Object, path: FieldPath) -> None:
    """A selector with nothing that Kubernetes knows in it would select everything."""
    check_types(_PEER, peer, path)
    if not peer:
        raise SpecError(path, f"is empty: set one of {', '.join(_PEER)}")
    for kind, fields in peer.items():
        if kind not in _PEER:
            raise SpecError((*path, kind), f"unknown field; the fields here are {', '.join(_PEER)}")
        if fields is None:
            raise SpecError((*path, kind), "is empty: remove it, or write {} to select all")
        known = [name.rstrip("!") for name in _PEER[kind]]
        if unknown := next((name for name in fields if name not in known), None):
            raise SpecError((*path, kind, unknown), f"unknown field; the fields here are {', '.join(known)}")


def caller_rule(
    policy: NetworkPolicySpec, operator_namespace: str, scraper_namespaces: Iterable[str]
) -> Object:
    """Lets callers and scrapers reach the API's port."""
    peers = [
        {kind: {key: value for key, value in fields.items() if value} for kind, fields in peer.items()}
        for peer in policy.allow_from  # without empty fields, as the API server stores them
    ]
    operator = {"podSelector": {"matchLabels": {names.OPERATOR_LABEL: "true"}}}
    scrapers = [_namespace(operator_namespace) | operator, *map(_namespace, scraper_namespaces)]
    return {"from": [*peers, *scrapers], "ports": [{"port": names.ENGINE_PORT, "protocol": "TCP"}]}


def ingress_rules(name: str, callers: Object, helpers: Iterable[dict[str, str]]) -> list[Object]:
    """The resource's pods reach each other on any port. Its helpers, given by their labels, are callers."""
    peers = [*callers["from"], *({"podSelector": {"matchLabels": labels}} for labels in helpers)]
    return [{"from": [{"podSelector": {"matchLabels": pod_selector(name)}}]}, callers | {"from": peers}]


def _namespace(name: str) -> Object:
    return {"namespaceSelector": {"matchLabels": {_NAMESPACE_LABEL: name}}}
