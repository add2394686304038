"""Past a stated limit, and on any junk, our parsers give our own error."""

import json
import math
from contextlib import suppress
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plimsoll.api.units import (
    COUNT_PATTERN,
    DURATION_PATTERN,
    parse_count,
    parse_duration_seconds,
    parse_quantity,
)
from plimsoll.api.validation import SpecError
from plimsoll.bench.stream import Stream, StreamError
from plimsoll.errors import PlimsollError
from tests.workload.rendering import spec_of


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.text()
    | st.text("0123456789.+-eEkKMGiBmsh\n", max_size=40)
    | st.from_regex(DURATION_PATTERN)
    | st.from_regex(COUNT_PATTERN)
    | st.floats().map(str)
)
def test_any_text_gives_a_finite_amount_or_our_error(text):
    for parse, least in ((parse_count, 1), (parse_duration_seconds, 0), (parse_quantity, 0)):
        with suppress(PlimsollError):
            assert least <= parse(text) < math.inf


def nested(depth):
    return reduce(lambda inner, _: {"a": inner}, range(depth), 1)


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        (lambda n: {"podTemplate": nested(n)}, 31),
        (lambda n: {"podTemplate": {"a": [0] * (n - 1)}}, 10_000),
        (lambda n: {"traffic": {"requests": [{}] * n}}, 32),
        (lambda n: {"traffic": {"concurrency": n}}, 10**7),
        (lambda n: {"traffic": {"requestsPerSecond": n}}, 10**7),
        (lambda n: {"traffic": {"tokensPerDay": n}}, 10**15 - 1),
        (lambda n: {"replicas": n}, 10_000),
        (lambda n: {"engine": {"args": ["-x"] * n}}, 256),
        (lambda n: {"engine": {"args": ["x" * n]}}, 65_536),
        (lambda n: {"engine": {"env": [{"name": "A"}] * n}}, 256),
        (lambda n: {"endpoint": {"networkPolicy": {"allowFrom": [{}] * n}}}, 64),
    ],
)
def test_a_spec_is_taken_up_to_each_limit_and_no_further(fields, limit):
    spec_of(**fields(limit))
    with pytest.raises(SpecError):
        spec_of(**fields(limit + 1))


_WORDS = st.sampled_from(
    ["choices", "delta", "content", "text", "usage", "completion_tokens", "error", "finish_reason"]
)
_JSON = st.recursive(
    st.none() | st.integers() | st.floats() | _WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_WORDS, inner, max_size=3),
    max_leaves=8,
)
_CHUNKS = _JSON | st.fixed_dictionaries({"choices": st.lists(_JSON, max_size=1), "usage": _JSON})
_PIECES = (
    _CHUNKS.map(lambda chunk: f"data: {json.dumps(chunk)}\n\n".encode())
    | st.sampled_from(
        [b"data:", b"\r", b"\n", b"data: [DONE]\n", b"[" * 5000, b'data: {"choices": [{"text": "a"}]}\n']
    )
    | st.binary(max_size=8)
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(_PIECES, max_size=4))
def test_junk_gives_an_answer_or_a_stream_error(pieces):
    stream = Stream()
    with suppress(StreamError):
        for now, piece in enumerate(pieces):
            stream.feed(piece, now)
        stream.close(len(pieces))
        assert stream.first_token_at <= stream.last_token_at
