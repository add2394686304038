"""The report of `plimsoll models`."""

from collections.abc import Mapping

from plimsoll.messages.figures import counted, gib
from plimsoll.models.catalogue import traits
from plimsoll.reports.model import Block, Column, Gap, Note, Report, Row, Table
from plimsoll.sizing.architecture.model import ModelShape

_COLUMNS = (
    Column("Model"),
    Column("Parameters", "figure"),
    Column("Download", "figure"),
    Column("Context", "figure"),
    Column("Kind", "remark"),
)
_OTHERS = "Any other is sized from its config.json on the Hub: `plimsoll init ID`."


def models_report(found: Mapping[str, ModelShape], suggestion: str | None) -> Report:
    """`suggestion` is for a search that found nothing."""
    rows = [
        Row(
            [
                name,
                _count(each.parameters),
                gib(each.checkpoint_bytes),
                f"{each.max_context:,}",
                " ".join(traits(each)),
            ]
        )
        for name, each in found.items()
    ]
    blocks: list[Block] = [Table(_COLUMNS, rows), Gap(), Note(f"{counted(len(rows), 'model')}. {_OTHERS}")]
    if not rows:
        blocks = [
            Note(f"No built-in model matches. {f'Did you mean {suggestion}? ' * bool(suggestion)}{_OTHERS}")
        ]
    entries = [
        {
            "id": name,
            "parameters": each.parameters,
            "checkpointBytes": each.checkpoint_bytes,
            "maxContext": each.max_context,
            "task": each.task,
        }
        for name, each in found.items()
    ]
    return Report("models", "Built-in models", blocks, {"models": entries, "suggestion": suggestion})


def _count(parameters: int) -> str:
    return f"{parameters / 1e9:,.1f}B" if parameters >= 1e9 else f"{parameters / 1e6:.0f}M"
