"""Checks of what users type on the command line."""

import re
from collections.abc import Callable
from typing import TypeVar

from plimsoll.errors import PlimsollError

_Value = TypeVar("_Value")


def parse_option(option: str, text: str, parse: Callable[[str], _Value]) -> _Value:
    """An error names the option."""
    try:
        return parse(text)
    except PlimsollError as error:
        raise PlimsollError(f"{option}: {error}") from None


def check_namespace(namespace: str | None) -> None:
    """Refuses a name that Kubernetes would."""
    if namespace is not None and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise PlimsollError(f"{namespace!r:.80} is no namespace: use lower-case letters, digits and -")
