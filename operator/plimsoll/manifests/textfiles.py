"""Text files as editors, Windows and spreadsheets save them."""

import codecs
import sys
from pathlib import Path

from plimsoll.errors import PlimsollError

MAX_FILE_BYTES = 64 * 2**20
_PACKED_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")


def read_text(path: Path | str) -> str:
    """The text of a file, or of standard input for `-`, with plain newlines and no byte order mark."""
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PlimsollError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise PlimsollError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB: split it")
    return _decode(data, str(path)).replace("\r\n", "\n").replace("\r", "\n")


def shown_name(path: str) -> str:
    """What messages call it."""
    return "stdin" if path == "-" else path


def _decode(data: bytes, name: str) -> str:
    if data.startswith(_PACKED_SIGNATURES):
        raise PlimsollError(f"{name} is a workbook or an archive: unpack it, or save the sheet as CSV")
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data[:2]:
        encodings = ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            continue
    raise PlimsollError(f"{name} is not text: save it as UTF-8")
