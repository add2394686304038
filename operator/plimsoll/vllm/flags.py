"""Reads a vLLM command line the way vLLM's own parser does."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from typing import Any

from plimsoll.errors import PlimsollError
from plimsoll.sizing.replica import Version

# A flag's long name without dashes, and its text, a switch's state, or a dotted flag's mapping.
Flags = dict[str, Any]

_SHORT_NAMES = {
    "-asc": "api-server-count",
    "-cc": "compilation-config",
    "-dc": "diffusion-config",
    "-dcp": "decode-context-parallel-size",
    "-dp": "data-parallel-size",
    "-dpe": "data-parallel-external-lb",
    "-dph": "data-parallel-hybrid-lb",
    "-dpl": "data-parallel-size-local",
    "-dpm": "data-parallel-multi-port-external-lb",
    "-dpn": "data-parallel-rank",
    "-dpr": "data-parallel-start-rank",
    "-ep": "enable-expert-parallel",
    "-n": "nnodes",
    "-O": "optimization-level",
    "-pcp": "prefill-context-parallel-size",
    "-pp": "pipeline-parallel-size",
    "-q": "quantization",
    "-r": "node-rank",
    "-sc": "speculative-config",
    "-tp": "tensor-parallel-size",
}
_ALIASES = {"device-memory-utilization": "gpu-memory-utilization"}
_NOT_ABBREVIATIONS = {"device"}  # whole flags that begin like one that we know
_FLAG = re.compile(r"--?[A-Za-z]")
_JOINED_SHORT_FLAG = re.compile(r"^(-[Onr](?=\d)|-q(?=\w))")  # -O3, -qfp8
_SUFFIXES = {"k": 10**3, "m": 10**6, "g": 10**9, "K": 2**10, "M": 2**20, "G": 2**30, "": 1}


def split_args(text: str) -> list[str]:
    """Split a command line into words. Bare JSON keeps its quotes, which a shell would strip."""
    protected = re.sub(r"(?<!\S)\{\S*\}(?!\S)", lambda match: shlex.quote(match[0]), text)
    try:
        return shlex.split(protected)
    except ValueError as error:
        raise PlimsollError(f"cannot split the arguments {text!r}: {error}") from None


def parse_version(text: str) -> Version:
    """`0.19.0`, `v0.10.1.1` and `0.11` as three numbers."""
    match = re.match(r"v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?(?!\d)", text.strip())
    if not match:
        raise PlimsollError(f"{text!r} is not a vLLM version: write it like 0.19.0")
    return int(match[1]), int(match[2]), int(match[3] or 0)


def read_flags(args: Sequence[str], known: Collection[str]) -> Flags:
    """The `known` flags among `args`, whatever their spelling. The last mention wins.

    vLLM takes underscores, `=`, `--no-` prefixes, short names, abbreviations and dotted JSON keys.
    """
    flags: Flags = {}
    for name, key, value, _ in _mentions(args, known):
        held = flags.get(name)
        if key:
            flags[name] = (held if isinstance(held, dict) else {}) | {key: value}
        elif not isinstance(held, dict):  # dotted keys replace a whole value, wherever they stand
            flags[name] = value
    return flags


def without_flags(args: Sequence[str], unwanted: Collection[str], known: Collection[str]) -> list[str]:
    """`args` less the `unwanted` flags and their values."""
    dropped = {index for name, _, _, span in _mentions(args, known) if name in unwanted for index in span}
    return [arg for index, arg in enumerate(args) if index not in dropped]


def _mentions(args: Sequence[str], known: Collection[str]) -> Iterator[tuple[str, str, str | bool, range]]:
    """Each known flag: its name, its dotted key, its value, and the words that it takes up."""
    for index, arg in enumerate(args):
        if not _FLAG.match(arg):
            continue
        spelling, has_value, text = _JOINED_SHORT_FLAG.sub(r"\1=", arg).partition("=")
        spelling, _, key = spelling.partition(".")
        name, negated = _long_name(spelling, known)
        if name is None or name not in known:
            continue
        takes_next = not (has_value or negated) and index + 1 < len(args) and not _FLAG.match(args[index + 1])
        value = text if has_value else args[index + 1] if takes_next else not negated
        yield _ALIASES.get(name, name), key, value, range(index, index + 1 + takes_next)


def _long_name(spelling: str, known: Collection[str]) -> tuple[str | None, bool]:
    if not spelling.startswith("--"):
        meant = [name for short, name in _SHORT_NAMES.items() if short.startswith(spelling)]
        return _SHORT_NAMES.get(spelling, meant[0] if len(meant) == 1 else None), False
    written = spelling[2:].replace("_", "-")
    name = written.removeprefix("no-")
    if name not in known and name not in _NOT_ABBREVIATIONS:
        meant = sorted(flag for flag in known if flag.startswith(name))
        if len(meant) > 1:
            options = ", ".join(f"--{flag}" for flag in meant)
            raise PlimsollError(f"the vLLM flag {spelling} is ambiguous: write one of {options}")
        return (meant[0] if meant else None), name != written
    return name, name != written


def count_flag(flags: Flags, name: str, default: int) -> int:
    """A positive whole number, with vLLM's suffixes: `8k` is 8,000 and `8K` is 8,192."""
    if name not in flags:
        return default
    match = re.fullmatch(r"(\d{1,12}(?:\.\d{1,9})?)([kmgKMG]?)", str(flags[name]).strip())
    count = Decimal(match[1]) * _SUFFIXES[match[2]] if match else 0
    if count < 1 or count != int(count):
        raise PlimsollError(f"--{name} takes a positive whole number, not {flags[name]!r}")
    return int(count)


def fraction_flag(flags: Flags, name: str, default: float) -> float:
    """A number above 0 and at most 1."""
    text = str(flags.get(name, default))
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE]-?\d+)?", text) or not 0 < float(text) <= 1:
        raise PlimsollError(f"--{name} takes a fraction such as 0.9, not {text!r}")
    return float(text)


def switch_flag(flags: Flags, name: str, default: bool) -> bool:
    """A flag that is on or off."""
    value = flags.get(name, default)
    if not isinstance(value, bool):
        raise PlimsollError(f"--{name} takes no value: remove {value!r}")
    return value


def mapping_flag(flags: Flags, name: str) -> dict[str, Any]:
    """A flag given as a JSON object or as dotted keys; empty when absent."""
    value = flags.get(name, {})
    try:
        mapping = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        mapping = None
    if not isinstance(mapping, dict):
        raise PlimsollError(f"--{name} takes a JSON object, not {value!r}")
    return mapping
