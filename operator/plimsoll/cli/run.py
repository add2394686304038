"""`plimsoll run`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from plimsoll.api.names import DEFAULT_MAX_GPUS, OPERATOR_NAMESPACE
from plimsoll.cli.options import (
    AllowPrivileged,
    Context,
    MaxGpus,
    OperatorNamespace,
    PickerImage,
    ProxyImage,
    RouterImage,
    ScraperNamespaces,
    VllmImage,
)


def run(
    metrics_port: Annotated[
        int, typer.Option(min=0, max=65535, help="Serves /metrics, /healthz and /readyz.")
    ] = 9090,
    bind_address: Annotated[
        str, typer.Option(help="The address that the metrics port listens on.")
    ] = "127.0.0.1",
    dcgm_namespace: Annotated[str, typer.Option(help="Where dcgm-exporter's pods run.")] = "gpu-operator",
    scrape_interval: Annotated[str, typer.Option(help="How often to scrape vLLM and dcgm-exporter.")] = "15s",
    prometheus_url: Annotated[
        str | None, typer.Option(help="Query this Prometheus, instead of scraping vLLM and dcgm-exporter.")
    ] = None,
    prometheus_token_file: Annotated[
        Path | None, typer.Option(help="A file with a bearer token for Prometheus, read for every query.")
    ] = None,
    prometheus_ca_file: Annotated[
        Path | None, typer.Option(help="The CA certificates for Prometheus's TLS, instead of the system's.")
    ] = None,
    node_wait: Annotated[
        str, typer.Option(help="How long replicas may lack a node before another pool is tried.")
    ] = "15m",
    pool_avoid: Annotated[
        str, typer.Option(help="How long a pool that supplied no node is then avoided.")
    ] = "30m",
    lease_namespace: Annotated[
        str | None,
        typer.Option(help="Where replicas elect their leader. Default: the pod's or kubeconfig's namespace."),
    ] = None,
    lease_duration: Annotated[
        str, typer.Option(help="How long to wait for an unresponsive leader before taking over.")
    ] = "15s",
    lease_identity: Annotated[
        str | None,
        typer.Option(envvar="PLIMSOLL_LEASE_IDENTITY", help="A name that no other running replica has."),
    ] = None,
    unhealthy_after: Annotated[
        str, typer.Option(help="How long a watch or a worker may be stuck before /healthz fails.")
    ] = "3m",
    vllm_image: VllmImage = None,
    waker_image: Annotated[
        str | None,
        typer.Option(
            envvar="PLIMSOLL_WAKER_IMAGE", help="The operator's own image. Without it, no model sleeps."
        ),
    ] = None,
    router_image: RouterImage = None,
    proxy_image: ProxyImage = None,
    allow_privileged: AllowPrivileged = False,
    max_gpus: MaxGpus = DEFAULT_MAX_GPUS,
    read_hub_tokens: Annotated[
        bool,
        typer.Option("--read-hub-tokens", help="Read the Secret in model.tokenFrom, to size gated models."),
    ] = False,
    operator_namespace: OperatorNamespace = OPERATOR_NAMESPACE,
    scraper_namespaces: ScraperNamespaces = None,
    picker_image: PickerImage = None,
    context: Context = None,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(case_sensitive=False, help="How much to log."),
    ] = "info",
) -> None:
    """Run the operator against the cluster of KUBECONFIG, or the one that it runs in."""
    import asyncio
    import gc
    import logging
    import math

    from plimsoll.controller.leadership import LeaseSettings
    from plimsoll.controller.loops import Settings
    from plimsoll.controller.process import run_operator
    from plimsoll.rollout.policy import Policy
    from plimsoll.telemetry.prometheus_api import PrometheusSettings
    from plimsoll.vllm.image import DEFAULT_IMAGE

    # Libraries stay at warning: their debug output holds whole objects and headers.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    logging.getLogger("plimsoll").setLevel(log_level.upper())
    policy = Policy(
        vllm_image or DEFAULT_IMAGE,
        _seconds("--node-wait", node_wait),
        _seconds("--pool-avoid", pool_avoid),
        max_gpus=max_gpus,
        waker_image=waker_image,
        allow_privileged=allow_privileged,
        read_hub_tokens=read_hub_tokens,
        operator_namespace=operator_namespace,
        scraper_namespaces=tuple(scraper_namespaces or ()),
    ).with_helper_images(router_image, proxy_image, picker_image)
    prometheus = None
    if prometheus_url:
        prometheus = PrometheusSettings(prometheus_url, prometheus_token_file, prometheus_ca_file)
        prometheus.check()
    elif prometheus_token_file or prometheus_ca_file:
        raise typer.BadParameter("the other --prometheus flags need it", param_hint="--prometheus-url")
    settings = Settings(
        policy,
        bind_address,
        metrics_port,
        dcgm_namespace,
        _seconds("--scrape-interval", scrape_interval),
        prometheus,
        lease=LeaseSettings(
            lease_namespace, lease_identity, math.ceil(_seconds("--lease-duration", lease_duration))
        ),
        unhealthy_after_seconds=_seconds("--unhealthy-after", unhealthy_after),
        context=context,
    )
    # Parsed JSON makes many containers and no cycles, so at the default threshold collections find nothing.
    gc.freeze()
    gc.set_threshold(20_000)
    asyncio.run(run_operator(settings))


def _seconds(flag: str, text: str) -> float:
    from plimsoll.api.units import parse_duration_seconds
    from plimsoll.errors import PlimsollError

    try:
        if seconds := parse_duration_seconds(text):
            return seconds
    except PlimsollError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None
    raise typer.BadParameter("must be longer than zero", param_hint=flag)
