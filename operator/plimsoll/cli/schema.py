"""`plimsoll schema`."""

import json
from typing import Annotated

import typer

from plimsoll.errors import PlimsollError


def schema(
    kind: Annotated[
        str | None,
        typer.Argument(
            metavar="[KIND]", help="InferenceDeployment, GPUPool or PerformanceProfile. Default: all in one."
        ),
    ] = None,
) -> None:
    """Print a JSON Schema, with which an editor checks and completes manifests."""
    typer.echo(schema_text(kind), nl=False)


def schema_text(kind: str | None) -> str:
    """A kind may be named as kubectl takes it: in any case, in the plural, or by its short name."""
    from plimsoll.api.schemas import combined_schema, kind_schemas

    if kind is None:
        found = combined_schema()
    else:
        schemas = kind_schemas()
        names = {name.lower(): name for name in schemas} | {"infd": "InferenceDeployment"}
        if (name := names.get(kind.lower().removesuffix("s"))) is None:
            raise PlimsollError(f"{kind!r} is not a Plimsoll kind: name one of {', '.join(schemas)}, or none")
        found = schemas[name]
    return json.dumps(found, indent=2) + "\n"
