"""What a simulated node's device plugin hands out: whole GPUs, and MIG slices of the others."""

from collections.abc import Mapping
from dataclasses import dataclass

from plimsoll.api.base import Object
from plimsoll.api.names import DRA_RESOURCE, GPU_RESOURCE, MIG_RESOURCE_PREFIX
from plimsoll.api.units import parse_quantity
from plimsoll.cluster.labels import PRODUCT_LABEL
from plimsoll.errors import PlimsollError
from plimsoll.sandbox.controls import DRA_GPUS, annotation
from plimsoll.sizing.hardware.gpus import GPU, GPUS, known_gpu, mig_slices

_COMPUTE_SLICES = 7
_MEMORY_SLICES = 8


@dataclass(frozen=True, slots=True)
class Device:
    """One unit of a resource. `index` is the physical GPU's; a slice also has its place on that GPU."""

    resource: str
    index: int
    profile: str | None = None
    instance: int = 0


def compute_slices(profile: str) -> int:
    """The 3 of `3g.40gb`."""
    return int(profile.partition("g.")[0])


def partition(gpu: GPU, slices: Mapping[str, int]) -> list[list[str]]:
    """The profiles on each GPU that these slices take up, filling one GPU after another, largest first."""
    known = mig_slices(gpu)
    for profile, count in slices.items():
        if profile not in known or count < 0:
            fix = f"ask for 1 or more of {', '.join(known)}" if known else "no MIG profile is known for it"
            raise PlimsollError(f"cannot cut the {gpu.name} into {count} of {profile}: {fix}")

    def fit(profiles: list[str]) -> bool:
        bandwidth = sum(known[each].bandwidth_bytes_per_second for each in profiles)  # follows the memory
        memory_slices = round(_MEMORY_SLICES * bandwidth / gpu.bandwidth_bytes_per_second)
        return sum(map(compute_slices, profiles)) <= _COMPUTE_SLICES and memory_slices <= _MEMORY_SLICES

    cards: list[list[str]] = []
    for profile in reversed(list(known)):
        for _ in range(slices.get(profile, 0)):
            card = next((card for card in cards if fit([*card, profile])), None)
            if card is None:
                cards.append([profile])
            else:
                card.append(profile)
    return cards


def _labelled_gpu(node: Object) -> GPU | None:
    labels = node["metadata"]["labels"]
    if by_claim := annotation(DRA_GPUS, node):
        return known_gpu(by_claim.partition("=")[0])
    return known_gpu(labels.get(PRODUCT_LABEL) or labels.get("cloud.google.com/gke-accelerator", ""))


def whole_gpu(node: Object) -> GPU | None:
    """A Node's GPU model, if its labels name one that we know."""
    gpu = _labelled_gpu(node)
    return GPUS[gpu.mig.parent] if gpu and gpu.mig else gpu


def devices_of(node: Object) -> list[Device]:
    """What a Node offers. The partitioned GPUs come first."""
    if count := (annotation(DRA_GPUS, node) or "").partition("=")[2]:
        return [Device(DRA_RESOURCE, index) for index in range(int(count) if count.isdecimal() else 0)]
    allocatable, labelled, gpu = node["status"].get("allocatable", {}), _labelled_gpu(node), whole_gpu(node)

    def offered(resource: str) -> int:
        return int(parse_quantity(allocatable.get(resource, 0)))

    if labelled and labelled.mig:  # the single strategy
        resources, whole = {labelled.mig.profile: GPU_RESOURCE}, 0
    else:
        resources = {profile: MIG_RESOURCE_PREFIX + profile for profile in (mig_slices(gpu) if gpu else ())}
        whole = offered(GPU_RESOURCE)
    cards = partition(gpu, {profile: offered(name) for profile, name in resources.items()}) if gpu else []
    slices = [
        Device(resources[profile], index, profile, instance)
        for index, card in enumerate(cards)
        for instance, profile in enumerate(card)
    ]
    return [*slices, *(Device(GPU_RESOURCE, len(cards) + index) for index in range(whole))]


def devices_wanted(pod: Object) -> list[str]:
    """The resource of each GPU and slice that a pod asks for."""
    return [
        name
        for container in pod["spec"]["containers"]
        for name, amount in container.get("resources", {}).get("limits", {}).items()
        if name == GPU_RESOURCE or name.startswith(MIG_RESOURCE_PREFIX)
        for _ in range(int(parse_quantity(amount)))
    ]
