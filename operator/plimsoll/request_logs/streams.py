"""Files, gzip and tar, as streams of text, within limits."""

import gzip
import io
import json
import re
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from plimsoll.errors import PlimsollError

MOST_RECORD_CHARACTERS = 32 * 2**20  # of a line, or of a JSON value that spans lines
MOST_UNPACKED_BYTES = 256 * 2**30  # of one file
MOST_TIMES_UNPACKED = 500  # logs pack by 4 to 100 times, and gzip by 1,030 at most
MOST_MEMBERS = 200_000
_FREELY_UNPACKED_BYTES = 2**20
_CHUNK_CHARACTERS = 2**19
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip file: unpack it, or save the sheet as CSV",
    b"PAR1": "Parquet: export it as CSV",
    b"\x28\xb5\x2f\xfd": "packed with zstd: pipe `zstdcat` to `plimsoll traffic -`",
    b"\xfd7zXZ": "packed with xz: pipe `xzcat` to `plimsoll traffic -`",
    b"BZh9": "packed with bzip2: pipe `bzcat` to `plimsoll traffic -`",
}
# What archivers and authors put beside the data.
_NOT_A_LOG = re.compile(r"(?i)(^|/)(\.[^/]*|readme[^/]*|licen[cs]e[^/]*|[^/]*\.md)$")

Chunks = Iterator[str]


class _Counted(io.RawIOBase):
    """Tells `on_read` the size of each read. A read is short only at the end, so a peek sees enough."""

    def __init__(self, source: IO[bytes] | io.BufferedIOBase, on_read: Callable[[int], None]) -> None:
        self._source, self._on_read, self.count = source, on_read, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        self._on_read(len(data))
        return len(data)


def read_file(path: str, read: Callable[[str, Chunks], None], on_bytes: Callable[[int], None]) -> None:
    """Calls `read` with the name and text of the file, or of each file in it. `-` is standard input."""
    name = "stdin" if path == "-" else path
    try:
        with ExitStack() as stack:
            packed = _Counted(
                sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb")), on_bytes
            )
            unpacker = _Unpacker(name, packed)
            stream = unpacker.open(packed)
            if stream.peek(512)[257:262] != b"ustar":
                read(name, _chunks(name, stream))
                return
            archive = stack.enter_context(tarfile.open(fileobj=stream, mode="r|"))
            for member_name, member in _members(name, archive):
                inner = unpacker.open(_Counted(member, lambda _: None))
                read(member_name, _chunks(member_name, inner))
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError) as error:
        raise PlimsollError(f"{name} is cut short or damaged ({error}): copy it again") from None
    except IsADirectoryError:
        raise PlimsollError(f"{name} is a folder: name its files, as in {name.rstrip('/')}/*") from None
    except OSError as error:
        raise PlimsollError(f"cannot read {name}: {error.strerror}") from None


class _Unpacker:
    """Counts all that one file unpacks to, so that gzip within gzip has no more room."""

    def __init__(self, name: str, file: _Counted) -> None:
        self._name, self._file, self._bytes = name, file, 0

    def open(self, raw: _Counted) -> "io.BufferedReader[_Counted]":
        stream = io.BufferedReader(raw, 2**13)
        if stream.peek(2).startswith(b"\x1f\x8b"):
            return io.BufferedReader(_Counted(gzip.GzipFile(fileobj=stream), self._check), 2**16)
        return stream

    def _check(self, more_bytes: int) -> None:
        self._bytes += more_bytes
        if self._bytes > MOST_UNPACKED_BYTES:
            raise PlimsollError(f"{self._name} unpacks to over {MOST_UNPACKED_BYTES // 2**30} GiB: split it")
        if self._bytes > _FREELY_UNPACKED_BYTES + MOST_TIMES_UNPACKED * self._file.count:
            raise PlimsollError(
                f"{self._name} unpacks to over {MOST_TIMES_UNPACKED} times its size, which is unusual for a "
                "log: if it is one, unpack it first"
            )


def _members(name: str, archive: tarfile.TarFile) -> Iterator[tuple[str, IO[bytes]]]:
    """Nothing is written to disk, and no link is followed."""
    for count, member in enumerate(iter(archive.next, None), start=1):
        vars(archive)["members"].clear()  # tarfile would keep them all
        if count > MOST_MEMBERS:
            raise PlimsollError(f"{name} holds over {MOST_MEMBERS:,} files: split it")
        if member.issparse():
            raise PlimsollError(f"{name} holds a sparse file, {member.name}: unpack it first")
        if member.isfile() and not _NOT_A_LOG.search(member.name) and (opened := archive.extractfile(member)):
            yield f"{name}:{member.name}", opened


def _chunks(name: str, stream: "io.BufferedReader[_Counted]") -> Chunks:
    for signature, words in _OTHER_FORMATS.items():
        if stream.peek(8).startswith(signature):
            raise PlimsollError(f"{name} is {words}")
    # Only names and numbers are used, so a stray byte in some other column does no harm.
    text = io.TextIOWrapper(stream, encoding=json.detect_encoding(stream.peek(4)), errors="replace")
    while chunk := text.read(_CHUNK_CHARACTERS):
        if chunk.count("\n") > _CHUNK_CHARACTERS // 2:
            raise PlimsollError(f"{name} has hundreds of thousands of empty lines in a row: remove them")
        yield chunk


def too_long(name: str, line: int) -> PlimsollError:
    return PlimsollError(
        f"{name}, line {line:,}: a record of over {MOST_RECORD_CHARACTERS // 2**20} MiB: write one request "
        "per line"
    )


def line_batches(name: str, chunks: Chunks) -> Iterator[tuple[int, list[str]]]:
    """Whole lines, without their ends, and the number of the first."""
    number, parts = 1, list[str]()
    for chunk in chunks:
        *lines, rest = chunk.split("\n")
        if sum(map(len, parts)) + len(lines[0] if lines else rest) > MOST_RECORD_CHARACTERS:
            raise too_long(name, number)
        if lines:
            lines[0], parts = "".join([*parts, lines[0]]), []
            yield number, lines
            number += len(lines)
        parts.append(rest)
    if last := "".join(parts):
        yield number, [last]
