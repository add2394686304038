"""The operator's settings, as far as plans depend on them."""

from dataclasses import dataclass, replace

from plimsoll.api.names import DEFAULT_MAX_GPUS, OPERATOR_NAMESPACE
from plimsoll.vllm.image import DEFAULT_IMAGE
from plimsoll.vllm.router import DEFAULT_ROUTER_IMAGE
from plimsoll.workload.endpoint.picker import DEFAULT_PICKER_IMAGE
from plimsoll.workload.endpoint.proxy import DEFAULT_PROXY_IMAGE

_BLIP_SECONDS, _ANSWER_SECONDS = 45, 12


@dataclass(frozen=True, slots=True)
class Policy:
    """The administrator's settings."""

    default_image: str = DEFAULT_IMAGE
    node_wait_seconds: float = 900  # Cluster Autoscaler's own provisioning timeout
    pool_avoid_seconds: float = 1800
    allow_privileged: bool = False  # in tenants' resources; a GPUPool's template always may
    read_hub_tokens: bool = False  # the Secret in model.tokenFrom, for sizing
    operator_namespace: str = OPERATOR_NAMESPACE
    scraper_namespaces: tuple[str, ...] = ()  # let through NetworkPolicies, as the operator is
    picker_image: str = DEFAULT_PICKER_IMAGE
    max_gpus: int = DEFAULT_MAX_GPUS
    holds_at_max_gpus: bool = True  # a preview only warns, so that it can show the whole cost
    waker_image: str | None = None  # the operator's own; without it no model sleeps
    skips_to_the_end: bool = False  # a forecast has no use for a rollout's pace or its canary
    router_image: str = DEFAULT_ROUTER_IMAGE
    proxy_image: str = DEFAULT_PROXY_IMAGE

    def with_helper_images(self, router: str | None, proxy: str | None, picker: str | None) -> "Policy":
        """Those that are given."""
        return replace(
            self,
            router_image=router or self.router_image,
            proxy_image=proxy or self.proxy_image,
            picker_image=picker or self.picker_image,
        )

    @property
    def blip_seconds(self) -> float:
        """Trouble that is younger than this decides nothing."""
        return min(_BLIP_SECONDS, self.node_wait_seconds)

    @property
    def answer_seconds(self) -> float:
        """Schedulers and node autoscalers look at a pending pod again within this time."""
        return min(_ANSWER_SECONDS, self.node_wait_seconds)
