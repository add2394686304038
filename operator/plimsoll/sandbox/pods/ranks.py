"""One vLLM across several nodes: each container's place in it, and how a leader finds its followers."""

from dataclasses import dataclass

from plimsoll.api.base import Object
from plimsoll.api.kinds import SERVICE
from plimsoll.errors import PlimsollError
from plimsoll.sandbox.patient_api import PatientApi
from plimsoll.vllm.flags import Flags, count_flag, switch_flag


@dataclass(frozen=True, slots=True)
class World:
    """What a leader and its followers must agree on."""

    nodes: int = 1
    tensor_parallel: int = 1
    pipeline_parallel: int = 1
    master_address: str = "127.0.0.1"
    master_port: int = 29501
    data_parallel: int = 1


@dataclass(frozen=True, slots=True)
class Rank:
    """One container's place in a world. A headless one serves no HTTP."""

    world: World = World()
    index: int = 0
    headless: bool = False


def read_rank(flags: Flags) -> Rank:
    """What these flags of `vllm serve` ask for."""
    usual = World()
    world = World(
        count_flag(flags, "nnodes", 1),
        count_flag(flags, "tensor-parallel-size", 1),
        count_flag(flags, "pipeline-parallel-size", 1),
        str(flags.get("master-addr", usual.master_address)),
        count_flag(flags, "master-port", usual.master_port),
        count_flag(flags, "data-parallel-size", 1),
    )
    index = str(flags.get("node-rank", 0))
    if not index.isdecimal() or int(index) >= world.nodes:
        raise PlimsollError(f"`--node-rank` must be between 0 and {world.nodes - 1}; got {index}")
    headless = switch_flag(flags, "headless", False)
    if headless != bool(int(index)):
        raise PlimsollError("the sandbox simulates --headless on every --node-rank but 0, and only there")
    return Rank(world, int(index), headless)


def check_gpus(world: World, gpus: int) -> None:
    """Refuse a layout that does not use exactly each pod's GPUs. Real vLLM would leave spare ones idle."""
    size, available = (
        world.tensor_parallel * world.pipeline_parallel * world.data_parallel,
        world.nodes * gpus,
    )
    if size != available:
        relation = "larger" if size > available else "smaller"
        raise PlimsollError(
            f"World size ({size}) is {relation} than the number of available GPUs ({available})"
        )


async def resolves_to(api: PatientApi, address: str, pod: Object, pod_ip: str) -> bool:
    """Whether cluster DNS would lead from this address to a pod that is not yet ready."""
    if address == pod_ip:
        return True
    namespace, spec = pod["metadata"]["namespace"], pod["spec"]
    name = f"{spec.get('hostname')}.{spec.get('subdomain')}"
    endings = ("", f".{namespace}", f".{namespace}.svc", f".{namespace}.svc.cluster.local")
    if address not in (name + ending for ending in endings):
        return False
    service = await api.get(SERVICE.path(namespace, spec["subdomain"]))
    offer = service.get("spec", {})
    return bool(offer.get("clusterIP") == "None" and offer.get("publishNotReadyAddresses"))
