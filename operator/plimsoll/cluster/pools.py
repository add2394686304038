"""Node pools: as GPUPools state them, or as node labels show them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from plimsoll.api.base import Object
from plimsoll.api.names import DRA_RESOURCE, GPU_RESOURCE, MIG_RESOURCE_PREFIX
from plimsoll.api.pool import GPUPoolSpec, GPUSpec
from plimsoll.api.validation import SpecError, parse_spec
from plimsoll.cluster.dra.request import PRODUCT_FIELD, product_of
from plimsoll.cluster.labels import PRODUCT_LABEL, PRODUCT_NAMES, identify
from plimsoll.cluster.needs import Constraints, Requirement, is_gpu_resource, label_selector, offers_by_claim
from plimsoll.cluster.nodes import Node
from plimsoll.cluster.slices import Slice, single_slice
from plimsoll.errors import PlimsollError
from plimsoll.sizing.hardware.gpus import GIB, GPU, find_gpu, mig_slices


@dataclass(frozen=True)
class Pool:
    """Nodes of one shape at one price."""

    name: str
    spec: GPUPoolSpec
    gpu: GPU
    unlimited: bool = False  # offline, when nothing is known of its size
    from_labels: bool = False  # no GPUPool states it

    @property
    def price_per_gpu_hour(self) -> float:
        """The stated price, or the placeholder."""
        stated = self.spec.price_per_gpu_hour
        return self.gpu.reference_price_per_hour if stated is None else stated

    def gpu_of(self, slice_: Slice | None) -> GPU:
        """That slice of its GPU or, for None, all of it."""
        return mig_slices(self.gpu)[slice_.profile] if slice_ else self.gpu

    def price_of(self, slice_: Slice | None) -> float:
        """An hour of one such slice, or of one whole GPU."""
        mig = self.gpu_of(slice_).mig
        return self.price_per_gpu_hour * (mig.price_share if mig else 1)

    @property
    def reserved_gpus(self) -> int:
        """Those that are paid for whether they are used or not."""
        return self.spec.reserved_nodes * self.spec.gpus_per_node

    @property
    def uses_claims(self) -> bool:
        """Whether its pods get their GPUs by DRA."""
        return self.spec.gpu_allocation == "DRA"

    @property
    def gpu_resource(self) -> str:
        """The name under which the ledger counts its whole GPUs."""
        return DRA_RESOURCE if self.uses_claims else GPU_RESOURCE

    def as_its_nodes_are(self, members: Sequence[Node]) -> "Pool":
        """With DRA, if it does not say and no node has a device plugin."""
        by_claim = any(node.gpu_resource == DRA_RESOURCE for node in members)
        if self.spec.gpu_allocation or not by_claim or any(node.has_device_plugin for node in members):
            return self
        return replace(self, spec=self.spec.model_copy(update={"gpu_allocation": "DRA"}))

    def admits(self, namespace: str) -> bool:
        """Whether the administrator lets this namespace use it."""
        return self.spec.namespaces is None or namespace in self.spec.namespaces

    @cached_property
    def node_selector(self) -> Mapping[str, str]:
        """The labels that its pods select. A slice may add one."""
        if self.uses_claims:  # the claim selects the GPU, and the nodes may have no label for it
            return self.spec.node_selector
        return self.spec.node_selector or {PRODUCT_LABEL: PRODUCT_NAMES[self.gpu.name]}

    @cached_property
    def membership(self) -> Constraints:
        """Selects its nodes."""
        by_claim = offers_by_claim(product_of(self.gpu))
        if self.from_labels:  # nodes with the same labels form another pool if they offer GPUs the other way
            way = by_claim if self.uses_claims else Requirement(PRODUCT_FIELD, "DoesNotExist")
            return Constraints((label_selector(self.node_selector), ((way,),)))
        if self.spec.node_selector:
            return Constraints((label_selector(self.node_selector),))
        products = (PRODUCT_NAMES[self.gpu.name], *self.partitioned_products)
        return Constraints((((Requirement(PRODUCT_LABEL, "In", products),), (by_claim,)),))

    def selector_for(self, slice_: Slice | None) -> dict[str, str]:
        """The labels that a pod on such a slice, or on whole GPUs, selects."""
        return {**self.node_selector, **dict([slice_.node_label] if slice_ and slice_.node_label else [])}

    @property
    def partitioned_products(self) -> tuple[str, ...]:
        """The product label of its GPU, under the single strategy with each profile."""
        return tuple(map(self._partitioned_product, mig_slices(self.gpu)))

    def _partitioned_product(self, profile: str) -> str:
        return f"{PRODUCT_NAMES[self.gpu.name]}-MIG-{profile}"

    @cached_property
    def only_slice(self) -> Slice | None:
        """Set when its selector names a partition, so that none of its nodes can have a whole GPU."""
        return single_slice(self.node_selector)

    @cached_property
    def stated_slices(self) -> Mapping[Slice, int]:
        """What spec.mig says that a node has or, without it, what the selector implies."""
        if (mig := self.spec.mig) is None:
            only = self.only_slice
            if not (only and (gpu := mig_slices(self.gpu).get(only.profile)) and gpu.mig):
                return {}
            return {only: self.spec.gpus_per_node * int(1 / gpu.mig.price_share + 1e-9)}

        def named(profile: str) -> Slice:
            if mig.strategy == "mixed":
                return Slice(profile, MIG_RESOURCE_PREFIX + profile)
            label = (PRODUCT_LABEL, self._partitioned_product(profile))
            return Slice(profile, GPU_RESOURCE, None if self.spec.node_selector else label)

        return {named(profile): count for profile, count in mig.slices_per_node.items()}

    def pod_settings(self, nodes: int) -> Object:
        """The part of its spec that reaches the pods of a replica on this many nodes."""
        network = self.spec.network
        if nodes == 1 or network is None or not (network.resources or network.pod_template):
            return self._settings_of_any_pod
        return self._settings_of_any_pod | {"network": (network.resources, network.pod_template)}

    @cached_property
    def _settings_of_any_pod(self) -> Object:
        return {
            key: value
            for key, value in self.spec.to_object().items()
            if key in ("gpu", "gpuSpec", "gpusPerNode", "nodeSelector", "tolerations", "podTemplate", "spot")
            or (key, value) == ("gpuAllocation", "DRA")
        } | ({"pricePerGPUHour": 0} if self.spec.gpu_spec else {})


def pool_from_spec(name: str, spec: object) -> Pool:
    """Reads a GPUPool's spec."""
    parsed = parse_spec(GPUPoolSpec, spec)
    try:
        gpu = _described_gpu(parsed.gpu_spec, parsed.gpu) if parsed.gpu_spec else find_gpu(parsed.gpu or "")
    except PlimsollError as error:
        raise SpecError(("spec", "gpu"), str(error)) from None
    _check_devices(parsed, gpu)
    if parsed.network and parsed.network.gbit_per_second:
        gpu = replace(gpu, network_bytes_per_second=parsed.network.gbit_per_second * 1e9 / 8)
    return Pool(name, parsed, gpu)


def _check_devices(spec: GPUPoolSpec, gpu: GPU) -> None:
    if gpu.mig:
        raise SpecError(
            ("spec", "gpu"), f"this is a slice: write {gpu.mig.parent}, whose nodes' slices are then used"
        )
    known = mig_slices(gpu)
    for profile in spec.mig.slices_per_node if spec.mig else ():
        if profile not in known:
            fix = f"use one of {', '.join(known)}" if known else "remove spec.mig"
            raise SpecError(
                ("spec", "mig", "slicesPerNode", profile), f"we know no such slice of the {gpu.name}: {fix}"
            )
    for name in spec.network.resources if spec.network else ():
        if "/" not in name or is_gpu_resource(name):
            raise SpecError(
                ("spec", "network", "resources", name),
                "this is not a network device such as rdma/ib: put other requests in network.podTemplate",
            )


def _described_gpu(spec: GPUSpec, name: str | None) -> GPU:
    return GPU(
        name=name or spec.name,
        memory_bytes=round(spec.memory_gib * GIB),
        bandwidth_bytes_per_second=spec.bandwidth_gb_per_second * 1e9,
        bf16_flops=spec.bf16_tflops * 1e12,
        fp8_flops=spec.fp8_tflops and spec.fp8_tflops * 1e12,
        compute_capability=spec.compute_capability,
        nvlink_bytes_per_second=spec.nvlink_gb_per_second and spec.nvlink_gb_per_second * 1e9,
        reference_price_per_hour=0.0,
    )


def unlimited_pool(gpu_name: str) -> Pool:
    """Any number of a catalogue GPU, at its reference price."""
    return replace(pool_from_spec(gpu_name, {"gpu": gpu_name}), unlimited=True)


def assumed_pools() -> list[Pool]:
    """What an offline plan assumes when it is given no pools and no nodes."""
    return [unlimited_pool("h100"), unlimited_pool("h200")]


def discovered_pools(nodes: Iterable[Node]) -> list[Pool]:
    """GPU nodes grouped by their cloud's node pool, GPU and capacity type, at reference prices."""
    found: dict[tuple[tuple[str, str], ...], tuple[str, Object]] = {}
    for node in nodes:
        if not (identity := identify(node.labels)) or not node.has_gpus:
            continue
        spec: Object = {
            "gpu": identity.gpu.name,
            "nodeSelector": identity.selector,
            "spot": identity.spot,
            "gpusPerNode": 1,
        }
        key = sorted(identity.selector.items())
        if node.gpu_resource == DRA_RESOURCE:
            spec["gpuAllocation"] = "DRA"
            key.append((PRODUCT_FIELD, identity.gpu.name))
        _, spec = found.setdefault(tuple(key), (identity.pool_name, spec))
        spec["gpusPerNode"] = min(128, max(spec["gpusPerNode"], node.gpus))
    with_plugin = {name for name, spec in found.values() if "gpuAllocation" not in spec}
    found = {
        key: (f"{name}-dra" if "gpuAllocation" in spec and name in with_plugin else name, spec)
        for key, (name, spec) in found.items()
    }
    repeats = Counter(name for name, _ in found.values())
    pools: dict[str, Pool] = {}
    for _, (name, spec) in sorted(found.items()):
        if repeats[name] > 1:
            name += f"-{spec['gpu'].lower()}-x{spec['gpusPerNode']}{'-spot' if spec['spot'] else ''}"
        name += f"-{len(pools)}" if name in pools else ""
        pools[name] = replace(pool_from_spec(name, spec), from_labels=True)
    return sorted(pools.values(), key=lambda pool: pool.name)
