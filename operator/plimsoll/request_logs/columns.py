"""Which column or key holds what."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Literal, get_args

from plimsoll.errors import PlimsollError
from plimsoll.messages.figures import first_names

Role = Literal[
    "time",
    "input",  # tokens
    "output",
    "cached",  # tokens of the input that the server had
    "model",
    "blocks",  # ids of the prompt's blocks
    "per-second",  # requests, in a table of rates
    "per-minute",
    "per-hour",
    "count",
    "busiest-minute",
    "mean-input",
    "mean-output",
    "total-input",
    "total-output",
    "cache-read",  # Anthropic's two, which its input leaves out
    "cache-write",
    "date",  # beside a time of day
]
ROLES: tuple[Role, ...] = get_args(Role)
RATE_ROLES: tuple[Role, ...] = ("per-second", "per-minute", "per-hour", "count")
Columns = dict[Role, str]

_IN = "(input|prompt|context|prefill|request|in)"
_OUT = "(output|completion|generated|generation|gen|decode|response|answer|out)"
_SIZE = "(tokens?(counts?|len|length|used)?|toks)"
_MEAN, _TOTAL, _REQUESTS = "(mean|avg|average)", "(total|sum)", "(requests?|reqs?|queries)"
_UNIT = "(utc|iso|epoch|unix|s|secs?|seconds|ms|millis|milliseconds|us|micros|ns|nanos?)*"


def _tokens(side: str) -> str:
    return f"((genai)?usage|llmusage)?(num|n|numberof)?({side}{_SIZE}|(tokens|(llm)?tokencount){side})"


def _summed(word: str, side: str) -> str:
    return f"{word}({_tokens(side)}|{side})|({_tokens(side)}|{side}){word}"


# Names in lower case, letters and digits only. A later pattern counts only where no name has an earlier one.
_NAMES: Mapping[Role, Sequence[str]] = {
    "time": [
        f"({each}){_UNIT}"
        for each in (
            "(arriv(al|ed)|received|request(ed)?|start(ed)?|sent|submit(ted)?)(at|timestamp|ts)"
            "|(arrival|start|requeststart|windowstart|bucketstart)(time)?",
            "(unix|epoch|event)?timestamp|ts|datetime|timegenerated|eventtime",
            "created(at|time)?",
            "time|t|unixtime|epoch|asctime|when",
            "date|requesttime|offset|(end(ed)?|finished|completed)(at|time)|minute|hour|bucket",
        )
    ],
    "input": [f"{_tokens(_IN)}|promptevalcount|isl", "(input|prompt|context)(len|length)", "in|input|prompt"],
    "output": [
        f"{_tokens(_OUT)}|candidatestokencount|evalcount|osl",
        "(output|completion|generated|generation|gen)(len|length)|responselen",
        "out|output|completion",
    ],
    "cached": ["(num|input|prompt)?cached(input|prompt|content)?tokens?(count)?|promptcachehittokens"],
    "model": ["model(name|id)?|genairequestmodel"],
    "blocks": ["(hash|block)ids|blockhashes"],
    "per-second": [f"{_MEAN}?({_REQUESTS}(per)?(s|sec|second)|[rq]ps)"],
    "per-minute": [f"{_MEAN}?({_REQUESTS}(per)?(min|minute)|[rq]pm)"],
    "per-hour": [f"{_MEAN}?{_REQUESTS}(per)?(h|hour)"],
    "count": ["(num|n|total|nummodel)?requests|requests?count"],
    "busiest-minute": ["(busiest|peak)minute|(peak|max)(rpm|requestsperminute)"],
    "mean-input": [_summed(_MEAN, _IN)],
    "mean-output": [_summed(_MEAN, _OUT)],
    "total-input": [_summed(_TOTAL, _IN)],
    "total-output": [_summed(_TOTAL, _OUT)],
    "cache-read": ["cachereadinputtokens"],
    "cache-write": ["cachecreationinputtokens"],
    "date": ["date|day"],
}
_NEEDED: tuple[Role, ...] = ("input", "output", *RATE_ROLES)
_MOST_NAME_CHARACTERS = 200
_VAGUE = 100  # a `time` may be a duration, so a `timestamp` at any depth goes before it


def bare(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


@lru_cache(maxsize=4096)
def _ranks(name: str) -> dict[Role, tuple[int, int]]:
    """`usage.prompt_tokens` counts by its last part. For the time, the outermost key is the log's own."""
    if len(name) > _MOST_NAME_CHARACTERS:
        return {}
    spellings = {bare(name), bare(name.rpartition(".")[2])}
    ranks: dict[Role, tuple[int, int]] = {}
    for role, patterns in _NAMES.items():
        for tier, pattern in enumerate(patterns):
            if any(re.fullmatch(pattern, each) for each in spellings):
                depth = name.count(".")
                ranks.setdefault(
                    role, (depth + _VAGUE * (tier > 2), tier) if role == "time" else (tier, depth)
                )
    if bare(name.rpartition(".")[2]) == "requests":  # not requests a second
        ranks.pop("per-second", None)
    return ranks


def is_header(names: Sequence[str], chosen: Columns) -> bool:
    """Whether two of them are of use, which a title's words seldom are."""
    wanted = set(map(bare, chosen.values()))
    return sum(bool(_ranks(each)) or bare(each) in wanted for each in names) >= 2


def find_columns(names: Sequence[str], chosen: Columns, values: Callable[[str], Sequence[object]]) -> Columns:
    """The name for each role that has one. `values` gives a few of a column's, to tell copies and prose."""
    found: Columns = {}
    for role, wanted in chosen.items():
        same = [each for each in names if each == wanted] or [
            each for each in names if bare(each) == bare(wanted)
        ]
        if same:
            found[role] = same[0]
    free = [each for each in names if each not in found.values()]
    for role in (each for each in ROLES if each not in chosen):
        ranked = {each: _ranks(each)[role] for each in free if role in _ranks(each)}
        if role in ("input", "output"):
            ranked = {
                each: rank for each, rank in ranked.items() if not rank[0] or _are_numbers(values(each))
            }
        best = [each for each, rank in ranked.items() if rank == min(ranked.values())]
        is_needed = role == "time" or (role in _NEEDED and "time" in found)
        if is_needed and any(list(values(each)) != list(values(best[0])) for each in best[1:]):
            raise PlimsollError(
                f"{' and '.join(best)} could each be the {_WORDS.get(role, 'rate')}: "
                f"choose, as with --column {role}={_quoted(best[0])}"
            )
        if best:
            found[role] = best[0]
    return found


_WORDS: Mapping[Role, str] = {"time": "time", "input": "prompt's tokens", "output": "answer's tokens"}


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w.@-]+", name) else f'"{name}"'


def _are_numbers(values: Sequence[object]) -> bool:
    return any(re.fullmatch(r"\s*\d[\d.,' ]*", str(each)) for each in values)


def rate_role(columns: Columns) -> Role | None:
    """None for a log of single requests."""
    return next((role for role in RATE_ROLES if role in columns), None)


def why_unusable(columns: Columns, names: Sequence[str], chosen: Columns) -> str | None:
    """What is missing, and how to name it."""
    listed = first_names([each[:40] for each in names if each], 20) or "none"
    for role, wanted in chosen.items():
        if role not in columns:
            return f"there is no column {wanted}, which --column names: there are {listed}"
    needed: tuple[Role, ...] = ("time",) if rate_role(columns) else ("time", "input", "output")
    # An embedding's usage has a prompt and a total, and no answer.
    has_no_answer = any(each.endswith("usage.total_tokens") for each in names) and "input" in columns
    missing = [role for role in needed if role not in columns and not (role == "output" and has_no_answer)]
    if not missing:
        return None
    fix = " ".join(f"--column {role}=NAME" for role in missing)
    table = ", or --column per-second=NAME for a table of rates" * ("input" in missing)
    words = " or the ".join(_WORDS[each] for each in missing)
    return f"no column was recognised as the {words} among {listed}: give {fix}{table}"


def parse_choices(options: Sequence[str]) -> Columns:
    """From --column ROLE=NAME."""
    chosen: Columns = {}
    for option in options:
        wanted, _, name = option.partition("=")
        if not name or not (role := next((each for each in ROLES if each == wanted), None)):
            raise PlimsollError(f"--column {option} must be ROLE=NAME, with a role of {', '.join(ROLES)}")
        chosen[role] = name
    return chosen
