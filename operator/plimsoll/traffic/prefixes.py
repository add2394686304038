"""What prompts have in common, from logs that name their blocks."""

from array import array
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from plimsoll.traffic.lengths import CellKey, cell_key

_MOST_MARKS = 600_000  # about 60 MiB. Later requests are not looked at
_MARK_GROWTH = 1.03
# A prefix that so many requests start with is in every replica's cache, however they are routed.
_COMMON_SHARE = 0.05


class Prompt(NamedTuple):
    """A prompt as its prefixes: each mark names all of it up to a number of tokens."""

    cell: CellKey
    tokens: float
    marks: "array[int]"
    ends: "array[float]"
    is_private: bool  # its blocks are numbered within a session, so what others share of it is not known


class Sharing(NamedTuple):
    """Shares of the prompts' tokens."""

    common: float  # in prefixes that many requests start with
    repeated: float  # that a cache without bounds would serve


class Prefixes:
    """The first requests of a log, as many as fit."""

    def __init__(self) -> None:
        self.prompts: list[Prompt] = []
        self._uses: Counter[int] = Counter()
        self._marks = 0

    @property
    def is_full(self) -> bool:
        return self._marks >= _MOST_MARKS

    def add(
        self, blocks: Sequence[Hashable], input_tokens: float, output_tokens: float, session: int | None
    ) -> None:
        """Blocks are taken to be of equal length. Ids of different sessions never match."""
        marks, ends, mark, start = array("q"), array("f"), hash(session or 0), 0
        while start < len(blocks):
            end = min(len(blocks), int(start * _MARK_GROWTH) + 1)
            mark, start = hash((mark, *blocks[start:end])), end
            marks.append(mark)
            ends.append(input_tokens * end / len(blocks))
        self._uses.update(marks)
        self._marks += len(marks) + 5  # for the prompt's own size
        cell = cell_key(input_tokens, output_tokens)
        self.prompts.append(Prompt(cell, input_tokens, marks, ends, session is not None))

    def sharing(self, cells: Collection[CellKey]) -> Sharing:
        """Of the requests with these lengths."""
        tokens = common = repeated = 0.0
        for prompt in self.prompts:
            if prompt.cell not in cells:
                continue
            tokens, start = tokens + prompt.tokens, 0.0
            for mark, end in zip(prompt.marks, prompt.ends, strict=True):
                if (uses := self._uses[mark]) == 1:
                    break
                hits, start = (end - start) * (uses - 1) / uses, end
                repeated += hits
                if not prompt.is_private and uses >= _COMMON_SHARE * len(self.prompts):
                    common += hits
        return Sharing(common / tokens, repeated / tokens) if tokens else Sharing(0.0, 0.0)
