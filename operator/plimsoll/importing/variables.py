"""A container's variables as far as manifests tell them, and marks for the values that they do not."""

import re
from dataclasses import dataclass, field

from plimsoll.importing.notes import NotImportableError

# A mark is a run of private-use characters and hex digits, so no shell and no flag parser splits it.
_REFERENCE, _UNKNOWN, _END = "\ue000", "\ue001", "\ue002"
_MARK = re.compile(f"([{_REFERENCE}{_UNKNOWN}])((?:[0-9a-f]{{2}})*){_END}")
_KUBELET = re.compile(r"\$\$|\$\(([-.\w]+)\)")
_MOST_CHARACTERS = 1_000_000
_CREDENTIAL = re.compile(r"(?i)(^|_)(token|secret|password|passwd|(api|access|secret|account|private)_?key)$")


def reference(name: str) -> str:
    """Stands for a variable that the kubelet knows and we do not, such as a Secret's."""
    return f"{_REFERENCE}{name.encode().hex()}{_END}"


def unknown(what: str) -> str:
    """Stands for what only a running shell would know."""
    return f"{_UNKNOWN}{what.encode().hex()}{_END}"


def is_known(word: str) -> bool:
    """Whether it is plain text."""
    return not _MARK.search(word)


def needs_a_shell(word: str) -> bool:
    """Whether the kubelet could not fill it in either."""
    return _UNKNOWN in word


def referenced(word: str) -> str | None:
    """The variable's name, if the word is one reference and nothing else."""
    match = _MARK.fullmatch(word)
    return bytes.fromhex(match[2]).decode() if match and match[1] == _REFERENCE else None


def sources(word: str) -> str:
    """What the word's unknown parts come from, for a message."""
    return ", ".join(dict.fromkeys(bytes.fromhex(each[2]).decode() for each in _MARK.finditer(word)))


def for_kubelet(word: str) -> str:
    """As a pod spells it: text escaped, and references as $(NAME)."""
    escaped = re.sub(r"\$(?=[$(])", "$$", word)
    return _MARK.sub(lambda match: f"$({bytes.fromhex(match[2]).decode()})", escaped)


def is_credential(name: str) -> bool:
    """By the variable's name."""
    return bool(_CREDENTIAL.search(name))


@dataclass
class Effort:
    """The characters read and made for one workload. Thirty lines that double a variable make a billion."""

    characters: int = 0

    def spend(self, characters: int) -> None:
        """Raises NotImportableError."""
        self.characters += characters
        if self.characters > _MOST_CHARACTERS:
            raise NotImportableError(
                "its scripts and variables come to over a million characters: write the command out"
            )


@dataclass
class Variables:
    """`unread` are the envFrom sources that we cannot see into, which may set any variable."""

    values: dict[str, str] = field(default_factory=dict, repr=False)
    unread: list[str] = field(default_factory=list)
    effort: Effort = field(default_factory=Effort)

    def copy(self, more: dict[str, str]) -> "Variables":
        """For a process of its own."""
        self.effort.spend(len(self.values) + len(more))
        return Variables(self.values | more, self.unread, self.effort)

    def get(self, name: str) -> str | None:
        """None if nothing sets it."""
        return self.values.get(name, reference(name) if self.unread else None)

    def expanded(self, text: str) -> str:
        """With $(NAME) filled in, as the kubelet does it."""

        def value(match: re.Match[str]) -> str:
            if not match[1]:
                return "$"
            may_be_unread = self.unread and match[1].isupper()  # $(nproc) is the shell's
            found = self.values.get(match[1], reference(match[1]) if may_be_unread else match[0])
            self.effort.spend(len(found))
            return found

        return _KUBELET.sub(value, text)
