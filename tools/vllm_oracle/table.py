"""vLLM's answers to a grid of commands, kept so that the tests need no vLLM."""

import csv
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

TABLE = Path(__file__).parents[2] / "tests/sizing/vllm_answers.csv"
# Every row is asked with these, on a GPU that any weights fit, so that no verdict is about memory.
CACHE_BYTES = 24 * 2**30
COMMON_ARGS = ("--max-num-seqs", "32", "--max-num-batched-tokens", "16384")


@dataclass(frozen=True)
class Row:
    """A question, in the first three fields, and its answer for the first rank of the last stage."""

    model: str  # OWNER--NAME, or the name of a stand-in
    gpu: str
    args: str
    vllm: str = ""  # the release that answered; empty until one has
    verdict: str = ""
    weights_bytes: int = 0
    cache_bytes_per_token: int = 0
    block_size: int = 0
    cache_tokens: int = 0  # in CACHE_BYTES
    backends: str = ""
    reason: str = ""

    @property
    def question(self) -> str:
        """Names the row."""
        return f"{self.model} {self.gpu} {self.args}".strip()


def read_table(path: Path = TABLE) -> list[Row]:
    """A line may end after its question."""
    with path.open(newline="") as file:
        lines = list(csv.reader(file))[1:]
    kinds = [int if field.type is int else str for field in fields(Row)]
    return [Row(*(kind(text or kind()) for kind, text in zip(kinds, line, strict=False))) for line in lines]


def write_table(rows: Iterable[Row], path: Path = TABLE) -> None:
    """Replaces the file in one step, as a refresh may be stopped at any time."""
    draft = path.with_suffix(".tmp")
    with draft.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(field.name for field in fields(Row))
        writer.writerows([value or "" for value in astuple(row)] for row in rows)
    draft.replace(path)


def model_files(model: str, configs: Path) -> dict[str, Path]:
    """The model's config.json and any sidecars, by the names that they have in its repository."""
    config = next(iter(configs.glob(f"**/{model}.json")), None)
    sidecars = {
        each.name.removeprefix(f"{model}."): each for each in configs.glob(f"sidecars/{model}.*.json")
    }
    return {"config.json": config, **sidecars} if config else {}
