"""Other people's workloads in one form, and the objects that stand around them."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from heapq import merge
from itertools import product
from typing import Any

from plimsoll.api.base import Object
from plimsoll.json_values import at, mapping
from plimsoll.workload.templates import check_types

_ANYWHERE = object()
_REFERENCE = {"name": str, "key": str}
_CONTAINER = {
    "name!": str,
    "image": str,
    "command": [str],
    "args": [str],
    "env": [
        {
            "name!": str,
            "value": str,
            "valueFrom": {"secretKeyRef": _REFERENCE, "configMapKeyRef": _REFERENCE},
        }
    ],
    "envFrom": [{"prefix": str, "configMapRef": _REFERENCE, "secretRef": _REFERENCE}],
    "ports": [{}],
    "resources": {"requests": {}, "limits": {}},
    "volumeMounts": [{"name!": str, "mountPath!": str, "subPath": str}],
}
_VOLUME = {
    "name!": str,
    "configMap": {"name": str, "items": [{"key!": str, "path!": str}]},
    "emptyDir": {},
    "persistentVolumeClaim": {"claimName!": str},
}
_TEMPLATE = {
    "metadata": {"labels": {"*": str}, "annotations": {}},
    "spec!": {
        "containers!": [_CONTAINER],
        "initContainers": [_CONTAINER],
        "nodeSelector": {"*": str},
        "volumes": [_VOLUME],
    },
}


@dataclass(frozen=True)
class Workload:
    """`template` is that of the pod that answers requests; `nodes` counts the pods of one replica."""

    kind: str
    namespace: str | None
    name: str
    body: Object = field(repr=False)
    template: Object = field(repr=False)
    replicas: Any = 1
    scales_to_zero: bool = False
    nodes: Any = 1
    selector: Object = field(default_factory=dict)
    worker: Object | None = field(default=None, repr=False)
    weights_uri: str | None = None  # that KServe puts in /mnt/models
    left_out: tuple[str, ...] = ()  # fields of a platform's resource that have no counterpart

    @property
    def title(self) -> str:
        """For messages."""
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"

    @property
    def labels(self) -> Object:
        """Of its pods."""
        return mapping(self.template, "metadata", "labels")

    def check(self) -> None:
        """Raises SpecError unless the parts that we read have their types."""
        check_types(_TEMPLATE, self.template, ("template",))
        check_types({"replicas": int, "size": int}, {"replicas": self.replicas, "size": self.nodes}, ())


def tidied(value: Any, key: str = "") -> Any:
    """A copy without nulls, in which unquoted numbers among arguments and variables are text."""
    if isinstance(value, dict):
        return {name: tidied(each, name) for name, each in value.items() if each is not None}
    if isinstance(value, list):
        return [tidied(each, key) for each in value if each is not None]
    is_text = key in ("args", "command", "value") and isinstance(value, int | float)
    return json.dumps(value) if is_text else value


def selects(selector: Mapping[str, Any], labels: Mapping[str, Any]) -> bool:
    """Whether a selector of plain labels takes a pod. An empty one takes none."""
    return bool(selector) and all(labels.get(key) == value for key, value in selector.items())


class Surroundings:
    """All the objects given, indexed. One that names no namespace is taken to be in any."""

    def __init__(self, objects: Iterable[Object]) -> None:
        self._objects = list(objects)
        self._index: dict[tuple[object, ...], list[int]] = {}
        selectors = [
            mapping(each, "spec", "selector") if each.get("kind") == "Service" else {}
            for each in self._objects
        ]
        uses = Counter((key, str(value)) for each in selectors for key, value in each.items())
        for position, (each, selector) in enumerate(zip(self._objects, selectors, strict=True)):
            kind, namespace = str(each.get("kind")), at(each, "metadata", "namespace")
            keys: list[tuple[str, ...]] = [(kind,), (kind, "name", str(at(each, "metadata", "name")))]
            if target := at(each, "spec", "scaleTargetRef", "name"):
                keys.append((kind, "target", str(target)))
            if selector:  # under its rarest label, which every pod that it takes must have
                keys.append(
                    (kind, "label", *min(((k, str(v)) for k, v in selector.items()), key=uses.__getitem__))
                )
            for key, place in product(keys, (_ANYWHERE, None if namespace is None else str(namespace))):
                self._index.setdefault((place, *key), []).append(position)

    def _lists(self, namespace: str | None, *keys: tuple[str, ...]) -> list[list[int]]:
        places = (namespace, None) if namespace else (_ANYWHERE,)
        return [found for place, key in product(places, keys) if (found := self._index.get((place, *key)))]

    def _found(self, namespace: str | None, *keys: tuple[str, ...]) -> Iterator[Object]:
        """Those that a workload in this namespace could use, in their order."""
        return (self._objects[position] for position in merge(*self._lists(namespace, *keys)))

    def has(self, kind: str, namespace: str | None) -> bool:
        """Whether any was given."""
        return bool(self._lists(namespace, (kind,)))

    def named(self, kind: str, namespace: str | None, name: object) -> Object | None:
        """None if it was not given."""
        return next(self._found(namespace, (kind, "name", str(name))), None)

    def services_of(self, labels: Mapping[str, Any], namespace: str | None) -> list[Object]:
        """Those that select a pod with these labels."""
        found = self._found(
            namespace, *(("Service", "label", key, str(value)) for key, value in labels.items())
        )
        return [each for each in found if selects(mapping(each, "spec", "selector"), labels)]

    def scalers_of(self, workload: Workload, kind: str) -> list[Object]:
        """The autoscalers of this kind that are pointed at it."""
        found = self._found(workload.namespace, (kind, "target", workload.name))
        return [
            each
            for each in found
            if mapping(each, "spec", "scaleTargetRef").get("kind", "Deployment") == workload.kind
        ]
