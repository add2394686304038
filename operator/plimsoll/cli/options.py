"""Options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from plimsoll.kube.kubeconfig import check_context, context_names, use_kubeconfig

DEFAULT_NODES = ("h100=2", "h200=2")

Files = Annotated[
    list[str],
    typer.Option(
        "--filename", "-f", metavar="FILE|DIR|-", help="Manifests to read. May be given several times."
    ),
]
Recursive = Annotated[bool, typer.Option("--recursive", "-R", help="Read the folders inside a folder too.")]
Namespace = Annotated[str, typer.Option("--namespace", "-n", help="The namespace for objects without one.")]
RouterImage = Annotated[
    str | None,
    typer.Option(
        "--router-image", help="The vllm-router image, for CacheAware routing. Default: this release's."
    ),
]
ProxyImage = Annotated[
    str | None,
    typer.Option(
        "--proxy-image",
        help="The nginx image, for CacheAware routing and shared URLs. Default: this release's.",
    ),
]
VllmImage = Annotated[
    str | None,
    typer.Option(
        "--vllm-image", help="The vLLM image for deployments without engine.image. Default: this release's."
    ),
]
PickerImage = Annotated[
    str | None,
    typer.Option("--picker-image", help="The image of Gateways' endpoint pickers. Default: this release's."),
]
AllowPrivileged = Annotated[
    bool,
    typer.Option("--allow-privileged", help="Let InferenceDeployments ask for privileged and host access."),
]
MaxGpus = Annotated[
    int,
    typer.Option(
        "--max-gpus",
        min=1,
        help="The most GPUs that the operator starts for a deployment without scaling.maxReplicas.",
    ),
]
OperatorNamespace = Annotated[
    str,
    typer.Option("--operator-namespace", help="Where the operator's pods run; NetworkPolicies let them in."),
]
ScraperNamespaces = Annotated[
    list[str] | None,
    typer.Option(
        "--scraper-namespace",
        help="A namespace that NetworkPolicies let in, such as Prometheus's. May be given several times.",
    ),
]
Context = Annotated[
    str | None,
    typer.Option(
        "--context", help="The kubeconfig context. Default: the current one.", autocompletion=context_names
    ),
]
RealVllm = Annotated[
    Path | None,
    typer.Option(
        "--vllm",
        exists=True,
        dir_okay=False,
        metavar="PROGRAM",
        help="Have pods run this vllm on the CPU, in place of the simulated one. For small models.",
    ),
]
_Kubeconfig = Annotated[
    str | None,
    typer.Option("--kubeconfig", metavar="FILE", help="Default: KUBECONFIG, else ~/.kube/config."),
]


def panel_option(panel: str, metavar: str, description: str) -> Any:
    """One under a heading of the help, whose description states its default."""
    return typer.Option(metavar=metavar, help=description, rich_help_panel=panel, show_default=False)


def reads_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command --kubeconfig, and checks its --context against that file."""

    @wraps(command)
    def with_kubeconfig(*, kubeconfig: str | None = None, **options: Any) -> None:
        if kubeconfig is not None:
            use_kubeconfig(kubeconfig)
        if options.get("context"):
            check_context(options["context"])
        command(**options)

    signature = inspect.signature(command)
    added = inspect.Parameter(
        "kubeconfig", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_Kubeconfig
    )
    vars(with_kubeconfig)["__signature__"] = signature.replace(
        parameters=[*signature.parameters.values(), added]
    )
    with_kubeconfig.__annotations__ = {**command.__annotations__, "kubeconfig": _Kubeconfig}
    return with_kubeconfig


InputTokens = Annotated[str | None, panel_option("Traffic", "TOKENS", "Mean prompt length. Default: 1000.")]
OutputTokens = Annotated[str | None, panel_option("Traffic", "TOKENS", "Mean answer length. Default: 250.")]
Ttft = Annotated[
    str | None, panel_option("Targets", "TIME", "Target time to the first token, such as 500ms.")
]
Tpot = Annotated[str | None, panel_option("Targets", "TIME", "Target time per output token, such as 40ms.")]
Latency = Annotated[
    str | None, panel_option("Targets", "TIME", "Target time to the last token, such as 30s.")
]
Percentile = Annotated[int | None, panel_option("Targets", "N", "50, 90, 95 or 99. Default: 95.")]
