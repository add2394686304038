"""How much of a model's files is read. The largest known are 1 MB, and an operator's pod has 512 MiB."""

import threading
from typing import Self

from plimsoll.errors import HubUnreachableError, UnsupportedModelError
from plimsoll.json_values import most_values

MOST_BYTES, MOST_VALUES = 32 * 2**20, 500_000
_SMALL_BYTES = 128 * 2**10
_TURN = threading.Lock()


class Reading:
    """The files of one model. With `wait_seconds`, threads with large ones take turns."""

    def __init__(self, wait_seconds: float | None = None) -> None:
        self._wait_seconds = wait_seconds
        self._bytes = self._values = 0
        self._has_turn = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_turn:
            _TURN.release()

    def count(self, name: str, part: str | bytes) -> None:
        """Before it is kept or parsed."""
        self._bytes += len(part)
        self._values += most_values(part)
        if self._bytes > MOST_BYTES or self._values > MOST_VALUES:
            raise UnsupportedModelError(
                f"{name} is larger than {MOST_BYTES // 2**20} MiB or {MOST_VALUES:,} values: give a "
                "config.json without its long lists (spec.model.configFrom), and state spec.model.weightBytes"
            )
        self.expect(self._bytes)

    def expect(self, size_bytes: int) -> None:
        """Waits for its turn, if that is large."""
        if self._wait_seconds is not None and size_bytes > _SMALL_BYTES and not self._has_turn:
            self._has_turn = _TURN.acquire(timeout=self._wait_seconds)
            if not self._has_turn:
                raise HubUnreachableError(
                    "timed out while other models' large files were being read: try again"
                )
