"""Manifests in a line each, and the plans that come of them."""

import yaml

from plimsoll.cluster.labels import PRODUCT_NAMES
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.pools import assumed_pools
from plimsoll.cluster.view import ClusterView
from plimsoll.manifests.documents import Document
from plimsoll.manifests.inventory import take_inventory
from plimsoll.manifests.reading import Manifest
from plimsoll.models.own_token import resolve_with_own_token
from plimsoll.models.selection import select_model
from plimsoll.preview.files import plan_offline, policy_of
from plimsoll.vllm.image import DEFAULT_IMAGE, read_image
from plimsoll.workload.request import plan_request
from tests.manifests import manifest

LLAMA_8B = "meta-llama/Llama-3.1-8B-Instruct"
LLAMA_70B = "meta-llama/Llama-3.1-70B-Instruct"
DEEPSEEK = "deepseek-ai/DeepSeek-R1"


def _fields(text):
    return yaml.safe_load(f"{{{text}}}") if isinstance(text, str) else dict(text)


def deployment(model_id, fields="", name="chat"):
    """`fields` is the rest of the spec: a dict, or YAML's flow style without the outer braces."""
    spec = _fields(fields)
    return manifest("InferenceDeployment", name, spec | {"model": spec.get("model", {}) | {"id": model_id}})


def pool(name, fields=""):
    """Its GPU is its name, unless `fields` says otherwise."""
    spec = _fields(fields)
    return manifest("GPUPool", name, spec if "gpuSpec" in spec else {"gpu": name} | spec)


def node(name, gpu=None, gpus=8, labels=None):
    product = {"nvidia.com/gpu.product": PRODUCT_NAMES[gpu]} if gpu else {}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": product | (labels or {})},
        "status": {"allocatable": {"nvidia.com/gpu": gpus}},
    }


def _inventory(objects):
    return take_inventory([Manifest(each, Document("test")) for each in objects], "default")


def plans(*objects):
    inventory = _inventory(objects)
    return plan_offline(inventory, policy_of(None), inventory.resources)


def outcome(model_id, fields="", *others):
    return plans(deployment(model_id, fields), *others).deployments[0].outcome


def shape(plan):
    return plan.pool, plan.tensor_parallel, plan.replicas


def loser(result, pool_name, tensor_parallel=None, stages=1):
    wanted = (pool_name, tensor_parallel, stages)
    return next(
        e for e in result.alternatives if (e.pool, e.tensor_parallel, e.pipeline_parallel or 1) == wanted
    )


def resource_and_model(model_id, fields=""):
    ((resource, _),) = _inventory([deployment(model_id, fields)]).resources.values()
    return resource, select_model(resource.spec, None, resolve_with_own_token)


def request(model_id, fields=""):
    resource, model = resource_and_model(model_id, fields)
    return plan_request(resource, model, read_image(DEFAULT_IMAGE, resource.spec.engine.version))


def fleet(*objects):
    """Just these pools and nodes; with none, unlimited h100 and h200."""
    inventory, ledger = _inventory(objects), Ledger()
    for each in inventory.nodes:
        ledger.set_node(each.name, each)
    return ClusterView(list(inventory.pools.values()) or assumed_pools(), ledger)
