"""`plimsoll estimate`: one what-if, or a table of them."""

from typing import Annotated, Literal

import typer

from plimsoll.cli.options import InputTokens, Latency, OutputTokens, Percentile, Tpot, Ttft, panel_option
from plimsoll.errors import PlimsollError

EXIT_DOES_NOT_START = 1


def estimate(
    context: typer.Context,
    model: Annotated[str | None, typer.Argument(help="A model id, or the path of a config.json.")] = None,
    gpu: Annotated[
        str | None, panel_option("Replica", "NAME", "Such as h100, h200, a100-80gb, l4 or h100-mig-1g.10gb.")
    ] = None,
    tp: Annotated[str | None, panel_option("Replica", "N", "Tensor-parallel degree. Default: 1.")] = None,
    pp: Annotated[str | None, panel_option("Replica", "N", "Pipeline stages. Default: 1.")] = None,
    nodes: Annotated[
        str | None, panel_option("Replica", "N", "Nodes that its GPUs are on. Default: 1.")
    ] = None,
    network_gbit: Annotated[
        float | None, panel_option("Replica", "N", "A node's network in Gbit/s, one way. Default: 10.")
    ] = None,
    weights: Annotated[
        str | None,
        panel_option("Replica", "DTYPE", "bf16, fp8, int8, int4, mxfp4 or nvfp4. Default: the model's."),
    ] = None,
    kv_cache: Annotated[
        str | None, panel_option("Replica", "DTYPE", "bf16 or fp8. Default: the model's.")
    ] = None,
    max_context: Annotated[
        str | None,
        panel_option("Replica", "TOKENS", "Default: the model's, up to 32K or the longest request."),
    ] = None,
    vllm_version: Annotated[
        str | None, panel_option("Replica", "X.Y.Z", "Default: the one Plimsoll runs.")
    ] = None,
    engine_args: Annotated[
        str | None, panel_option("Replica", "TEXT", "Flags of `vllm serve`, quoted.")
    ] = None,
    input_tokens: InputTokens = None,
    output_tokens: OutputTokens = None,
    spread_percent: Annotated[
        float | None, panel_option("Traffic", "0-99", "Lengths vary by this much either way. Default: 0.")
    ] = None,
    shared_prefix_percent: Annotated[
        float | None,
        panel_option("Traffic", "0-99", "The share of each prompt that is a common prefix. Default: 0."),
    ] = None,
    images: Annotated[
        str | None,
        panel_option("Traffic", "[N:]WxH", "Images in a request beside its text, as in 2:1024x768."),
    ] = None,
    concurrency: Annotated[
        str | None, panel_option("Traffic", "N", "Requests in flight. Default: 8.")
    ] = None,
    rate: Annotated[
        float | None, panel_option("Traffic", "N", "Requests a second, arriving at random.")
    ] = None,
    ttft: Ttft = None,
    tpot: Tpot = None,
    latency: Latency = None,
    percentile: Percentile = None,
    cases: Annotated[
        str | None,
        typer.Option(metavar="FILE.csv", help="Estimate every row of this CSV table instead; - is stdin."),
    ] = None,
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="The format.")] = "text",
) -> None:
    """Predict the memory and speed of one replica. Exits with 1 if it would not start."""
    given = {name: value for name, value in context.params.items() if value is not None and value != "text"}
    if cases is not None:
        if others := sorted(given.keys() - {"cases"}):
            name = "MODEL" if others[0] == "model" else f"--{others[0].replace('_', '-')}"
            raise PlimsollError(f"--cases takes everything from its table and writes CSV: leave out {name}")
        from plimsoll.estimate.cases import answer_cases

        answer_cases(cases)
        return
    if model is None or gpu is None:
        raise PlimsollError(
            "give a MODEL and --gpu, as in `plimsoll estimate Qwen/Qwen3-32B --gpu h100`, or --cases"
        )

    from plimsoll.estimate.what_if import Question, answer
    from plimsoll.reports.estimate import estimate_report
    from plimsoll.reports.formats.output import print_report

    given.pop("output", None)
    found = answer(Question(**given))
    print_report(estimate_report(found), output)
    if found["problem"]:
        raise typer.Exit(EXIT_DOES_NOT_START)
