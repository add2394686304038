"""Text files as editors, Windows and spreadsheets save them."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Literal

from plimsoll.errors import PlimsollError

MOST_FILE_BYTES = 256 * 2**20
_PACKED_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")


def read_text(
    path: Path | str, most_bytes: int = MOST_FILE_BYTES, errors: Literal["strict", "replace"] = "strict"
) -> str:
    """The text of a file, or of standard input for `-`: UTF-8, -16 or -32, as `json` takes them."""
    name = shown_name(str(path))
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise PlimsollError(f"cannot read {name}: {error.strerror}") from None
    if len(data) > most_bytes:
        raise PlimsollError(f"{name} is larger than {most_bytes // 2**20} MiB: leave out what is not needed")
    if data.startswith(_PACKED_SIGNATURES):
        raise PlimsollError(f"{name} is a workbook or an archive: unpack it, or save the sheet as CSV")
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PlimsollError(
            f'{name}, line {line}: not {error.encoding.upper()} text: save it as UTF-8 ("CSV UTF-8" in Excel)'
        ) from None


def shown_name(path: str) -> str:
    """What messages call it."""
    return "stdin" if path == "-" else path
