"""Reads a vLLM command line the way vLLM's own parser does."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from plimsoll.errors import PlimsollError
from plimsoll.vllm.known_flags import (
    ALIASES,
    KNOWN_FLAGS,
    NOT_ABBREVIATIONS,
    SHORT_NAMES,
    TAKE_SEVERAL_VALUES,
)

# A flag's long name without dashes, and its text or texts, a switch's state, or a dotted flag's mapping.
Flags = Mapping[str, Any]

_FLAG = re.compile(r"--?[A-Za-z]")
_JOINED_SHORT_FLAG = re.compile(r"^(-[Onr](?=\d)|-q(?=\w))")  # -O3, -qfp8
_SUFFIXES = {
    "k": 10**3,
    "m": 10**6,
    "g": 10**9,
    "K": 2**10,
    "M": 2**20,
    "G": 2**30,
    "t": 10**12,
    "T": 2**40,
    "": 1,
}


class _Mention(NamedTuple):
    name: str
    dotted_key: str
    value: str | bool | tuple[str, ...]
    words: range


def split_args(text: str) -> list[str]:
    """Split a command line into words. Bare JSON keeps its quotes, which a shell would strip."""
    protected = re.sub(r"(?<!\S)\{\S*\}(?!\S)", lambda match: shlex.quote(match[0]), text)
    try:
        return shlex.split(protected)
    except ValueError as error:
        raise PlimsollError(f"cannot split the arguments {text!r}: {error}") from None


def read_flags(args: Sequence[str]) -> Flags:
    """The known flags among `args`, whatever their spelling. The last mention wins.

    vLLM takes underscores, `=`, `--no-` prefixes, short names, abbreviations and dotted JSON keys.
    """
    flags: dict[str, Any] = {}
    for name, key, value, _ in _mentions(tuple(args)):
        held = flags.get(name)
        if key:
            flags[name] = (held if isinstance(held, dict) else {}) | {key: value}
        elif not isinstance(held, dict):  # dotted keys replace a whole value, wherever they stand
            flags[name] = value
    return flags


def without_flags(args: Sequence[str], unwanted: Collection[str]) -> list[str]:
    """`args` less the `unwanted` flags and their values."""
    dropped = {index for name, _, _, span in _mentions(tuple(args)) if name in unwanted for index in span}
    return [arg for index, arg in enumerate(args) if index not in dropped]


@lru_cache(maxsize=256)  # a resource's arguments are asked for at every step from its spec to its pods
def _mentions(args: tuple[str, ...]) -> tuple[_Mention, ...]:
    mentions = []
    for index, arg in enumerate(args):
        if not _FLAG.match(arg):
            continue
        spelling, has_value, text = _JOINED_SHORT_FLAG.sub(r"\1=", arg).partition("=")
        spelling, _, key = spelling.partition(".")
        name, negated = _long_name(spelling)
        if name not in KNOWN_FLAGS:
            continue
        after = () if has_value or negated else args[index + 1 :]
        taken = tuple(takewhile(lambda word: not _FLAG.match(word), after))
        value: str | bool | tuple[str, ...]
        if name in TAKE_SEVERAL_VALUES:
            value = (text,) if has_value else taken
        else:
            taken = taken[:1]
            value = text if has_value else taken[0] if taken else not negated
        mentions.append(_Mention(ALIASES.get(name, name), key, value, range(index, index + 1 + len(taken))))
    return tuple(mentions)


def _long_name(spelling: str) -> tuple[str, bool]:
    if not spelling.startswith("--"):
        meant = [name for short, name in SHORT_NAMES.items() if short.startswith(spelling)]
        return SHORT_NAMES.get(spelling, meant[0] if len(meant) == 1 else ""), False
    written = spelling[2:].replace("_", "-")
    name = written.removeprefix("no-")
    if name not in KNOWN_FLAGS and name not in NOT_ABBREVIATIONS:
        meant = sorted(flag for flag in KNOWN_FLAGS if flag.startswith(name))
        if len(meant) > 1:
            options = ", ".join(f"--{flag}" for flag in meant)
            raise PlimsollError(f"the vLLM flag {spelling} is ambiguous: write one of {options}")
        return (meant[0] if meant else ""), name != written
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
    if name not in flags:
        return default
    text = str(flags[name])
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE]-?\d+)?", text) or not 0 < float(text) <= 1:
        raise PlimsollError(f"--{name} takes a fraction such as 0.9, not {text!r}")
    return float(text)


def switch_flag(flags: Flags, name: str, default: bool) -> bool:
    """A flag that is on or off."""
    value = flags.get(name, default)
    if not isinstance(value, bool):
        raise PlimsollError(f"--{name} takes no value: remove {value!r}")
    return value


def settings_flag(flags: Flags, name: str) -> dict[str, str]:
    """A JSON flag's values as text, by dotted path, however it was spelt. Empty if it cannot be read."""
    value = flags.get(name, {})
    if isinstance(value, str):  # vLLM takes 80m for a number, which JSON does not
        value = re.sub(r"(:\s*)(\d[\d.]*[kmgtKMGT])(?=\s*[,}])", r'\1"\2"', value)
    try:
        return dict(_leaves("", value))
    except RecursionError:
        return {}


def _leaves(path: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{path}.{key}".removeprefix(".").replace("-", "_"), each)
    elif path:
        yield path, str(value)


def number(text: object) -> float | None:
    """A quantity of zero or more, with vLLM's suffixes; None for anything else."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d*)?(?:[eE]\+?\d\d?)?|\.\d+)([kmgtKMGT]?)", str(text).strip())
    return float(match[1]) * _SUFFIXES[match[2]] if match else None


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


def flag_name(word: str) -> str | None:
    """The long name of any flag, whether we read it or not. None for a word that is no flag."""
    if not _FLAG.match(word):
        return None
    spelling = _JOINED_SHORT_FLAG.sub(r"\1=", word).partition("=")[0].partition(".")[0]
    name = _long_name(spelling)[0] or spelling.lstrip("-").replace("_", "-").removeprefix("no-")
    return ALIASES.get(name, name)
