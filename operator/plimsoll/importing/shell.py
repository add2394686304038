"""Reads a start-up script without running it: its simple commands, with their words as sh makes them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from plimsoll.importing.notes import NotImportableError
from plimsoll.importing.variables import Variables, is_known, referenced, unknown

_SEPARATOR = re.compile(r"&&|\|\||\|&|[\n;|()]|&(?!>)")
_REDIRECTION = re.compile(r"(?:\d*|&)(?:<<<|>>|[<>]&?)[ \t]*")
_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*['\"\\]?(\w+)['\"]?")
_BLANK = re.compile(r"(?:[ \t\r]|\\\r?\n)+|#[^\n]*")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=")
_PARAMETER = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?!$])")
_BRACED = re.compile(r"(\w+|[@*])(\[[@*]\])?(?:(:?)([-=+?])(.*))?", re.DOTALL)
_OPENERS, _CLOSERS = ("if", "for", "while", "until", "case"), ("fi", "done", "esac")
_KEYWORDS = (*_OPENERS, *_CLOSERS, "then", "else", "elif", "do", "{", "}", "!")
_DECLARERS = ("export", "declare", "local", "readonly")
_TESTS = ("[", "[[", "test")
# By the shell or the image.
_SET_AT_RUN_TIME = (*"#?!$", "HOSTNAME", "RANDOM", "PWD", "PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
_LONGEST_SCRIPT = 128 * 2**10  # what Linux takes as one argument
_DEEPEST_DEFAULT = 20  # of ${A:-${B:-...}}


@dataclass(frozen=True)
class Command:
    """`exported` are the variables that the script has put in its environment."""

    words: list[str]
    exported: dict[str, str]


class Script:
    """`unset` are the variables that nothing sets, and that assignments or the current command read."""

    def __init__(
        self, text: str, variables: Variables, parameters: Sequence[str] = (), depth: int = 0
    ) -> None:
        if len(text) > _LONGEST_SCRIPT or depth > _DEEPEST_DEFAULT:
            raise NotImportableError("its script is too long or too deeply nested: write the command out")
        self._text, self._at, self._depth = text, 0, depth
        self._variables, self._spend = variables.copy({}), variables.effort.spend
        self._spend(len(text) + len(parameters))
        self._inherited = set(variables.values)
        self._arrays = {"@": list(parameters[1:]), "*": list(parameters[1:])}
        self._variables.values |= {str(index): each for index, each in enumerate(parameters)}
        self._exported: set[str] = set()
        self._here_documents: list[str] = []
        self.unset: list[str] = []

    @property
    def variables(self) -> Variables:
        """As they stand after the commands read so far."""
        return self._variables

    def commands(self) -> Iterator[Command]:
        """Those of every branch. What a branch assigns is unknown from there on."""
        depth, is_guarded = 0, False
        while self._at < len(self._text):
            unset_before = len(self.unset)
            keywords, assigned, words, separator = self._command()
            depth += sum((each in _OPENERS) - (each in _CLOSERS) for each in keywords)
            declarer = words[0] if words and words[0] in _DECLARERS else None
            if declarer or not words:
                for name, value in assigned.items():
                    self._assign(name, value, is_sure=depth <= 0 and not is_guarded)
                if declarer == "export":
                    self._exported |= {*assigned, *words[1:]}
            elif not {"for", "case"} & set(keywords) and separator != ")":
                values = self._variables.values
                self._spend(len(self._exported))
                exported = {name: values[name] for name in sorted(self._exported) if name in values}
                yield Command(words, exported | {name: " ".join(each) for name, each in assigned.items()})
                del self.unset[unset_before:]
            is_test = bool(words) and words[0] in _TESTS
            is_guarded = separator == "||" or (separator == "&&" and (is_test or is_guarded))

    def _assign(self, name: str, words: list[str], *, is_sure: bool) -> None:
        words = words if is_sure else [unknown(f"{name}, which the script sets under a condition")]
        self._spend(_size(words))
        self._arrays[name], self._variables.values[name] = words, " ".join(words)
        if name in self._inherited:
            self._exported.add(name)

    def _skip(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _command(self) -> tuple[list[str], dict[str, list[str]], list[str], str]:
        keywords: list[str] = []
        assigned: dict[str, list[str]] = {}
        words: list[str] = []
        while self._at < len(self._text):
            if self._skip(_BLANK):
                continue
            if separator := self._skip(_SEPARATOR):
                while separator[0] == "\n" and self._here_documents:
                    self._skip(re.compile(rf"(?ms).*?(^[ \t]*{self._here_documents.pop(0)}$|\Z)"))
                return keywords, assigned, words, separator[0]
            if document := self._skip(_HERE_DOCUMENT):
                self._here_documents.append(document[1])
            elif self._skip(_REDIRECTION):
                self._word()
            elif (not words or words[0] in _DECLARERS) and (match := self._skip(_ASSIGNMENT)):
                assigned[match[1]] = self._value(match[1], appends=bool(match[2]))
            elif (found := self._word()) and not words and found[0] in _KEYWORDS:
                keywords += found
            else:
                words += found
        return keywords, assigned, words, ""

    def _value(self, name: str, *, appends: bool) -> list[str]:
        if not self._text.startswith("(", self._at):
            held = self._variables.values.get(name, "") * appends
            self._spend(len(held))
            return [held + " ".join(self._word(splits=False))]
        self._at += 1
        items = list(self._arrays.get(name, ())) if appends else []
        self._spend(len(items))
        while self._at < len(self._text) and self._text[self._at] != ")":
            if not (self._skip(_BLANK) or self._skip(_SEPARATOR) or self._skip(_REDIRECTION)):
                items += self._word()
        self._at += 1
        return items

    def _word(self, *, splits: bool = True, ends: str = " \t\r\n;&|()<>") -> list[str]:
        """The fields of one word: none, one or, where a variable is split, several."""
        fields: list[str | None] = [None]
        is_quoted = False
        while self._at < len(self._text) and (is_quoted or self._text[self._at] not in ends):
            character, following = self._text[self._at], self._text[self._at + 1 : self._at + 2]
            if character in "$`":
                self._spend(_size(values := self._expansion()))
                _extend(fields, values, splits=splits and not is_quoted)
                continue
            self._at += 1
            if character == '"':
                is_quoted = not is_quoted
                _add(fields, "" if is_quoted else None)
            elif character == "'" and not is_quoted:
                _add(fields, self._until("'"))
            elif character == "\\" and (not is_quoted or following in '$`"\\\n'):
                self._at += 1
                _add(fields, None if following == "\n" else following)
            else:
                _add(fields, character)
        if is_quoted:
            raise NotImportableError('its script opens a " that it never closes: close it')
        return [each for each in fields if each is not None]

    def _until(self, closer: str, opener: str = "") -> str:
        start, depth = self._at, 1
        for index in range(start, len(self._text)):
            depth += (self._text[index] == opener) - (self._text[index] == closer)
            if not depth:
                self._at = index + 1
                return self._text[start:index]
        raise NotImportableError(f"its script lacks a closing {closer}: add it")

    def _expansion(self) -> list[str]:
        if plain := self._skip(_PARAMETER):
            return self._parameter(plain[1])
        opening = "`" if self._text[self._at] == "`" else self._text[self._at : self._at + 2]
        if opening not in ("`", "$(", "${"):
            self._at += 1
            return ["$"]
        self._at += len(opening)
        if opening != "${":
            inner = self._until("`") if opening == "`" else self._until(")", "(")
            program = re.match(r"\s*([\w./-]*)", inner)  # its arguments may hold a credential
            return [unknown(f"the output of {program[1]}" if program and program[1] else "a calculation")]
        match = _BRACED.fullmatch(self._until("}", "{"))
        if not match:
            return [unknown("a substitution in the script")]
        name, every, colon, operator, word = match.groups()
        if every:
            return self._arrays.get(name, [])
        if not operator or operator == "?":
            return self._parameter(name)
        value = self._variables.get(name)
        self._spend(len(value or ""))
        if value is not None and not is_known(value):
            is_sure = name in self._variables.values and operator != "+"
            return [value if is_sure else unknown(referenced(value) or name)]
        is_set = bool(value) if colon else value is not None
        if is_set != (operator == "+"):
            return [value or ""]
        other = " ".join(Script(word, self._variables, depth=self._depth + 1)._word(splits=False, ends=""))
        if operator == "=":
            self._variables.values[name] = other
        return [other]

    def _parameter(self, name: str) -> list[str]:
        if name in "@*":
            return self._arrays[name]
        if name in _SET_AT_RUN_TIME and name not in self._variables.values:
            return [unknown(f"${name}")]
        value = self._variables.values.get(name, "") if name.isdigit() else self._variables.get(name)
        if value is None:
            self.unset.append(name)
        return [value or ""]


def _size(words: list[str]) -> int:
    return sum(map(len, words)) + len(words)


def _add(fields: list[str | None], first: str | None, *others: str | None) -> None:
    """None is a field that nothing has begun, unlike the empty one of two quotes."""
    if first is not None:
        fields[-1] = (fields[-1] or "") + first
    fields.extend(others)


def _extend(fields: list[str | None], values: list[str], *, splits: bool) -> None:
    if splits:
        _add(fields, *(each or None for each in re.split(r"[ \t\n]+", " ".join(values))))
    elif values:
        _add(fields, *values)
    elif fields == [""]:  # "$@" of nothing is no word
        fields[0] = None
