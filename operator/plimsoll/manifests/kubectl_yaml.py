"""YAML that kubectl reads back as it was meant."""

import re

import yaml

from plimsoll.api.base import Object

_TAG = "tag:yaml.org,2002:"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


# So that text which kubectl would read as a number, such as the hash 123e45, is quoted.
_LIKE_A_NUMBER = re.compile(r"^[-+]?(([\d_]+\.?[\d_]*|\.[\d_]+)([eE][-+_\d]+)?|[0_]+[oOxXbB]\w+)$")
_Dumper.add_implicit_resolver(f"{_TAG}float", _LIKE_A_NUMBER, list("-+.0123456789"))
_Dumper.add_implicit_resolver(f"{_TAG}bool", re.compile(r"^[yYnN]$"), list("yYnN"))


def as_yaml(body: Object) -> str:
    """One object, in its own order and without aliases."""
    return yaml.dump(body, Dumper=_Dumper, sort_keys=False, width=110)
