"""`plimsoll init`."""

from pathlib import Path
from typing import Annotated

import typer

from plimsoll.cli.options import InputTokens, Latency, OutputTokens, Percentile, Tpot, Ttft, panel_option
from plimsoll.cli.process import print_message
from plimsoll.errors import PlimsollError


def _catalogue_ids(incomplete: str) -> list[str]:
    from plimsoll.models.catalogue import model_ids

    return [each for each in model_ids() if each.startswith(incomplete)]


def init(
    model: Annotated[
        str, typer.Argument(help="A Hugging Face id, such as Qwen/Qwen3-32B.", autocompletion=_catalogue_ids)
    ],
    name: Annotated[str | None, typer.Option(help="The resource's name. Default: from the id.")] = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="Default: none, so kubectl's current namespace is used."),
    ] = None,
    file: Annotated[Path | None, typer.Option(help="Write this new file, not stdout.")] = None,
    rate: Annotated[float | None, panel_option("Traffic", "N", "Requests a second, at the peak.")] = None,
    concurrency: Annotated[
        int | None, panel_option("Traffic", "N", "Requests in flight. Default: 8.")
    ] = None,
    tokens_per_day: Annotated[
        str | None, panel_option("Traffic", "TOKENS", "Tokens a day, such as 200M.")
    ] = None,
    input_tokens: InputTokens = None,
    output_tokens: OutputTokens = None,
    max_context: Annotated[
        str | None, panel_option("Traffic", "TOKENS", "Default: the model's, up to 32K or the request.")
    ] = None,
    ttft: Ttft = None,
    tpot: Tpot = None,
    latency: Latency = None,
    percentile: Percentile = None,
) -> None:
    """Write a commented InferenceDeployment for a model, to edit, plan and apply."""
    from plimsoll.scaffold.manifest import Wishes, manifest_text
    from plimsoll.scaffold.model import find_model

    wishes = Wishes(
        name=name,
        namespace=namespace,
        load={"requestsPerSecond": rate, "concurrency": concurrency, "tokensPerDay": tokens_per_day},
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        max_context=max_context,
        slo={"ttft": ttft, "tpot": tpot, "latency": latency, "percentile": percentile},
    )
    found = find_model(model)
    text = manifest_text(found, wishes)
    if file is None or str(file) == "-":
        typer.echo(text, nl=False)
    else:
        _create(file, text)
        print_message(f"Wrote {file}. `plimsoll plan -f` shows where it would run.")
    for note in found.notes:
        print_message(f"note: {note}")


def _create(file: Path, text: str) -> None:
    try:
        with file.open("x", encoding="utf-8") as opened:
            opened.write(text)
    except FileExistsError:
        raise PlimsollError(f"{file} exists, and is left as it is: give --file another name") from None
    except OSError as error:
        raise PlimsollError(f"cannot write {file} ({error.strerror}): give --file another path") from None
