"""The ways to start vLLM's server, and a whole command line taken apart."""

import json
import re
from collections.abc import Mapping, Sequence
from posixpath import basename
from typing import Any, NamedTuple

from plimsoll.vllm.flags import flag_name
from plimsoll.vllm.known_flags import KNOWN_FLAGS, TAKE_SEVERAL_VALUES

_SWITCH = re.compile(
    r"(enable|disable|skip)-(?!access-log-for).*|trust-remote-code|enforce-eager|async-scheduling|headless"
    r"|language-model-only|allow-credentials|fully-sharded-loras"
)
_SEVERAL_VALUES = {*TAKE_SEVERAL_VALUES, "api-key"}
_SERVER_MODULE = "vllm.entrypoints.openai.api_server"
_PROGRAMS = ("vllm", "vllm.entrypoints.cli.main")


class Option(NamedTuple):
    """One flag with its values. `words` are as they were written."""

    name: str
    words: tuple[str, ...]

    @property
    def values(self) -> tuple[str, ...]:
        """Whether they follow the flag or are joined to it."""
        _, joined, value = self.words[0].partition("=")
        return (value,) if joined else self.words[1:]


def server_args(words: Sequence[str]) -> list[str] | None:
    """What follows `vllm serve` or the server's module, behind any launcher. None for another program."""
    for index, word in enumerate(words):
        if word.removeprefix("-m").removesuffix(".py").replace("/", ".").endswith(_SERVER_MODULE):
            return list(words[index + 1 :])
        if basename(word) in _PROGRAMS and list(words[index + 1 : index + 2]) == ["serve"]:
            return list(words[index + 2 :])
    return None


def split_options(args: Sequence[str]) -> tuple[list[str], list[Option]]:
    """The words that are no flag's value, of which the first is the model, and the flags in their order."""
    positional: list[str] = []
    options: list[Option] = []
    for word in args:
        if (name := flag_name(word)) is not None:
            options.append(Option(name, (word,)))
        elif options and _takes(options[-1], word):
            options[-1] = Option(options[-1].name, (*options[-1].words, word))
        else:
            positional.append(word)
    return positional, options


def _takes(option: Option, word: str) -> bool:
    if "=" in option.words[0] or option.words[0].startswith(("--no-", "--no_")):
        return False
    if _SWITCH.fullmatch(option.name):
        return False
    if not option.values or option.name in _SEVERAL_VALUES:
        return True
    return option.name not in KNOWN_FLAGS and (option.name.endswith("s") or "=" in word)  # a list, by name


def config_args(config: Mapping[Any, Any]) -> list[str]:
    """The flags that a file given to --config stands for. `vllm serve` passes over a false one."""
    args: list[str] = []
    for key, value in config.items():
        if isinstance(value, bool):
            args += [f"--{key}"] * value
        elif isinstance(value, list):
            args += [f"--{key}", *map(str, value)] if value else []
        else:
            args += [f"--{key}", json.dumps(value, default=str) if isinstance(value, dict) else str(value)]
    return args
