"""The CustomResourceDefinitions, generated from the models."""

import json
from typing import Any

from pydantic import BaseModel

from plimsoll.api.base import Input, Object
from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.names import GROUP, VERSION
from plimsoll.api.pool import GPUPoolSpec
from plimsoll.api.pool_status import GPUPoolStatus
from plimsoll.api.profile import PerformanceProfileSpec
from plimsoll.api.status import InferenceDeploymentStatus

_WIDE_COLUMNS = ("PP", "Nodes/replica", "Idle-reserved/h", "Overflow/h")  # shown by `kubectl get -o wide`
_AGE = ("Age", "date", ".metadata.creationTimestamp")


def custom_resource_definitions() -> list[Object]:
    """Every CRD, ready to apply."""
    ready = '.status.conditions[?(@.type=="Ready")]'
    deployments = _definition(
        {"kind": "InferenceDeployment", "shortNames": ["infd"]},
        "Namespaced",
        "A model served by vLLM on the cheapest GPUs that carry its traffic within its latency targets.",
        InferenceDeploymentSpec,
        InferenceDeploymentStatus,
        [
            ("Model", "string", ".spec.model.id"),
            ("Pool", "string", ".status.plan.pools"),
            ("GPU", "string", ".status.plan.gpu"),
            ("TP", "integer", ".status.plan.tensorParallel"),
            ("PP", "integer", ".status.plan.pipelineParallel"),
            ("Nodes/replica", "integer", ".status.plan.nodesPerReplica"),
            ("Ready", "integer", ".status.readyReplicas"),
            ("Cost/h", "number", ".status.plan.cost.perHour"),
            ("Headroom%", "integer", ".status.headroom.percent"),
            ("Status", "string", f"{ready}.reason"),
            _AGE,
        ],
    )
    deployments["spec"]["versions"][0]["subresources"]["scale"] = {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.selector",
    }
    pools = _definition(
        {"kind": "GPUPool"},
        "Cluster",
        "GPU nodes of one shape at one price. While there is none, GPU nodes form pools by their labels.",
        GPUPoolSpec,
        GPUPoolStatus,
        [
            ("GPU", "string", ".spec.gpu"),
            ("Price/GPU-h", "number", ".spec.pricePerGPUHour"),
            ("Nodes", "integer", ".status.nodes"),
            ("GPUs", "integer", ".status.totalGPUs"),
            ("Free", "integer", ".status.freeGPUs"),
            ("Largest", "integer", ".status.largestFreeReplicaGPUs"),
            ("Reserved", "integer", ".spec.reservedNodes"),
            ("Cost/h", "number", ".status.bill.perHour"),
            ("Idle-reserved/h", "number", ".status.bill.idleReservedPerHour"),
            ("Overflow/h", "number", ".status.bill.overflowPerHour"),
            ("Status", "string", f"{ready}.reason"),
            _AGE,
        ],
    )
    profiles = _definition(
        {"kind": "PerformanceProfile"},
        "Namespaced",
        "A benchmark of one replica. It corrects the plans for that model, GPU and layout in its namespace.",
        PerformanceProfileSpec,
        None,
        [
            ("Model", "string", ".spec.model"),
            ("GPU", "string", ".spec.gpu"),
            ("TP", "integer", ".spec.tensorParallel"),
            ("vLLM", "string", ".spec.vllmVersion"),
            _AGE,
        ],
    )
    return [deployments, pools, profiles]


def _definition(
    names: Object,
    scope: str,
    description: str,
    spec: type[BaseModel],
    status: type[BaseModel] | None,
    columns: list[tuple[str, str, str]],
) -> Object:
    singular = names["kind"].lower()
    schema = {
        "type": "object",
        "description": description,
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": structural_schema(spec),
            **({"status": _status_schema(status)} if status else {}),
        },
    }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        **({"subresources": {"status": {}}} if status else {}),
        "additionalPrinterColumns": [
            {
                "name": name,
                "type": kind,
                "jsonPath": path,
                **({"priority": 1} if name in _WIDE_COLUMNS else {}),
            }
            for name, kind, path in columns
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{singular}s.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": names | {"singular": singular, "plural": f"{singular}s", "categories": ["plimsoll"]},
            "versions": [version],
        },
    }


def _status_schema(status: type[BaseModel]) -> Object:
    # Without a status, kstatus would call a new resource finished.
    schema: Object = structural_schema(status) | {"default": {"observedGeneration": -1}}
    schema["properties"]["observedGeneration"]["default"] = -1
    schema["properties"]["conditions"] |= {
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    }
    return schema


def structural_schema(model: type[BaseModel]) -> Object:
    """The model's JSON Schema in the subset that Kubernetes takes: no references, nulls or titles."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})
    return _structural(schema, definitions, issubclass(model, Input))


def _structural(schema: Object, definitions: Object, show_defaults: bool) -> Object:
    schema = dict(schema)
    if "anyOf" in schema:
        (present,) = (option for option in schema.pop("anyOf") if option.get("type") != "null")
        schema = present | schema
    if "$ref" in schema:
        schema = definitions[schema.pop("$ref").rpartition("/")[2]] | schema
    if rules := _rules_of(schema.pop("title", None)) if "properties" in schema else None:
        schema["x-kubernetes-validations"] = rules
    schema.pop("title", None)
    _describe(schema, schema.pop("default", None) if show_defaults else None)
    schema.pop("default", None)
    if "exclusiveMinimum" in schema:
        schema |= {"minimum": schema["exclusiveMinimum"], "exclusiveMinimum": True}
    if "properties" in schema:
        schema.pop("additionalProperties", None)
        schema["properties"] = {
            name: _structural(each, definitions, show_defaults) for name, each in schema["properties"].items()
        }
    if "items" in schema:
        schema["items"] = _structural(schema["items"], definitions, show_defaults)
    return schema


def _describe(schema: Object, default: Any) -> None:
    # Defaults are described, not declared: the API server would write them into users' resources.
    if "description" in schema:
        schema["description"] = " ".join(schema["description"].split())
        if default not in (None, [], {}):
            schema["description"] += f" Default: {json.dumps(default).strip(chr(34))}."


def _rules_of(class_name: str | None) -> list[Object]:
    rules = next((model.rules for model in Input.__subclasses__() if model.__name__ == class_name), ())
    return [{"rule": rule.cel, "message": rule.message} for rule in rules]
