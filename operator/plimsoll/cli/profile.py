"""`plimsoll profile`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from plimsoll.arguments import check_namespace
from plimsoll.errors import PlimsollError

if TYPE_CHECKING:
    from plimsoll.api.profile import PerformanceProfileSpec


def profile(
    results: Annotated[
        list[str],
        typer.Argument(metavar="RESULT.json...", help="Results of `plimsoll bench` or `vllm bench serve`."),
    ],
    name: Annotated[str | None, typer.Option(help="Default: from the model, GPU and layout.")] = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="The namespace of the deployments that will use the profile."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="The deployments' model.id, if the server used another name.")
    ] = None,
    config: Annotated[
        str | None, typer.Option(metavar="PATH", help="The model's config.json, if the Hub lacks it.")
    ] = None,
    gpu: Annotated[str | None, typer.Option(help="The GPU or slice, if DCGM did not confirm it.")] = None,
    tp: Annotated[int | None, typer.Option(min=1, max=128, help="The tensor-parallel degree.")] = None,
    pp: Annotated[int, typer.Option(min=1, max=128, help="The pipeline-parallel degree.")] = 1,
    nodes: Annotated[
        int | None,
        typer.Option(min=1, max=128, help="How many nodes one replica ran on. Default: as DCGM implies."),
    ] = None,
    weights: Annotated[
        Literal["native", "bf16", "fp8", "int8", "int4", "mxfp4", "nvfp4"] | None,
        typer.Option(help="The weights' precision as loaded. Default: native."),
    ] = None,
    kv_cache: Annotated[
        Literal["native", "bf16", "fp8"] | None,
        typer.Option(help="The KV cache's precision. Default: as recorded."),
    ] = None,
    vllm_version: Annotated[
        str | None, typer.Option(help="The vLLM version, if it was not recorded.")
    ] = None,
    replicas: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="How many replicas shared the load. Default: 1.")
    ] = None,
    engine_args: Annotated[
        list[str] | None,
        typer.Option("--engine-arg", metavar="FLAG", help="A vLLM flag that changed its speed. Repeatable."),
    ] = None,
) -> None:
    """Print a PerformanceProfile of benchmark results, to commit or apply. Plans then follow it."""
    from plimsoll.bench.files import read_stored_run
    from plimsoll.bench.profiles import Stated, draft_profile, profile_object
    from plimsoll.manifests.kubectl_yaml import as_yaml
    from plimsoll.reports.formats.text.console import printable

    check_namespace(namespace)
    runs = [read_stored_run(path) for path in results]
    flags = tuple(engine_args or ())
    stated = Stated(model, gpu, tp, pp, weights, kv_cache, vllm_version, replicas, flags, nodes)
    draft = draft_profile(runs, stated)
    body = profile_object(draft.spec, name, namespace)
    for note in (*draft.notes, _checked(draft.spec, config)):
        typer.echo(f"note: {printable(note)}", err=True)
    typer.echo("---\n" + as_yaml(body), nl=False)


def _checked(spec: "PerformanceProfileSpec", config: str | None) -> str:
    """How the profile stands to the estimate. Raises PlimsollError if it beats the physical limit."""
    from plimsoll.messages.rejections import rejection_words
    from plimsoll.models.own_token import resolve_with_own_token
    from plimsoll.models.sources import ModelQuery, shape_from_file
    from plimsoll.planning.calibration import SUSPECTED_SLIPS, check_profile
    from plimsoll.sizing.hardware.gpus import GPUS, known_gpu
    from plimsoll.sizing.rejection import Rejection

    if not known_gpu(spec.gpu):
        return (
            f"{spec.gpu} is none of {', '.join(GPUS)}, nor a MIG slice of one: "
            "it must be the name in a GPUPool's gpuSpec, "
            "and the profile is checked against the physical limit only when a plan uses it"
        )
    if config:
        shape = shape_from_file(config)
    else:
        try:
            shape = resolve_with_own_token(ModelQuery(spec.model)).shape
        except PlimsollError as error:
            raise PlimsollError(
                "cannot check the profile without the model's config: give its id with --model, or its "
                f"config.json with --config ({error})"
            ) from None
    if isinstance(correction := check_profile(spec, shape), Rejection):
        if correction.cause in SUSPECTED_SLIPS:
            return f"plans will not use this profile: {rejection_words(correction)}"
        raise PlimsollError(f"the profile is refused: {rejection_words(correction)}")
    return f"requests took {correction.time:.2f} times as long as estimated, and plans will follow that"
