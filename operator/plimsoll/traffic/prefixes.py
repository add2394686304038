"""What prompts have in common, from logs that name their blocks."""

import math
from array import array
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from plimsoll.traffic.lengths import CellKey, cell_key
from plimsoll.traffic.reuse import Visit

_MOST_MARKS = 600_000  # about 60 MiB. Later requests are not looked at
_MARK_GROWTH = 1.03
# A prefix that so many requests start with is in every replica's cache, however they are routed.
_COMMON_SHARE = 0.05


class Prompt(NamedTuple):
    """A prompt as its prefixes: each mark names all of it up to a number of tokens."""

    at_seconds: float
    cell: CellKey
    tokens: float
    output_tokens: float
    marks: "array[int]"
    ends: "array[float]"
    is_private: bool  # its blocks are numbered within a session, so what others share of it is not known


class SharedTokens(NamedTuple):
    """Shares of the prompts' tokens."""

    common: float  # in prefixes that many requests start with
    repeated: float  # that a cache without bounds would serve


class PromptSample:
    """The first requests of a log, as many as fit."""

    def __init__(self) -> None:
        self.prompts: list[Prompt] = []
        self._uses: Counter[int] = Counter()
        self._marks = 0
        self._last_seconds = -math.inf
        self._passed_over = 0  # requests that did not fit, from the same time as those that did

    @property
    def is_full(self) -> bool:
        return self._marks >= _MOST_MARKS

    @property
    def crowding(self) -> float:
        """Requests for each one kept, in the time that those cover. Above 1 if sessions are left out."""
        return 1 + self._passed_over / len(self.prompts)

    def pass_over(self, times: Iterable[float]) -> None:
        self._passed_over += sum(each < self._last_seconds for each in times)

    def add(
        self,
        at_seconds: float,
        blocks: Sequence[Hashable],
        input_tokens: float,
        output_tokens: float,
        session: int | None,
    ) -> None:
        """Blocks are taken to be of equal length. Ids of different sessions never match."""
        marks, ends, mark, start = array("q"), array("f"), hash(session or 0), 0
        while start < len(blocks):
            end = min(len(blocks), int(start * _MARK_GROWTH) + 1)
            mark, start = hash((mark, *blocks[start:end])), end
            marks.append(mark)
            ends.append(input_tokens * end / len(blocks))
        self._uses.update(marks)
        self._last_seconds = max(self._last_seconds, at_seconds)
        self._marks += len(marks) + 5  # for the prompt's own size
        cell = cell_key(input_tokens, output_tokens)
        self.prompts.append(
            Prompt(at_seconds, cell, input_tokens, output_tokens, marks, ends, session is not None)
        )

    def visits(self) -> list[Visit]:
        """In order of time. Marks in a row that the same requests have are one stretch."""
        found = []
        for prompt in sorted(self.prompts, key=lambda each: each.at_seconds):
            stretches, start = [], 0.0
            uses = [*map(self._uses.__getitem__, prompt.marks), 1]
            for mark, end, own, following in zip(prompt.marks, prompt.ends, uses, uses[1:], strict=False):
                if following < own:
                    stretches.append((mark, end - start))
                    start = end
            found.append(Visit(prompt.cell, prompt.tokens, prompt.output_tokens, stretches))
        return found

    def sharing(self, cells: Collection[CellKey]) -> SharedTokens:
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
        return SharedTokens(common / tokens, repeated / tokens) if tokens else SharedTokens(0.0, 0.0)
