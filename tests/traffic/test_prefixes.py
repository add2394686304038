"""Prefixes, on logs whose truth is known."""

import random
import textwrap

import pytest
import yaml

from plimsoll.api.deployment import Traffic
from plimsoll.sizing.prefix_cache import Caches, in_caches
from plimsoll.traffic import prefixes


def record(at, blocks):
    return {"timestamp": at * 500, "input_length": 512 * len(blocks), "output_length": 9, "hash_ids": blocks}


def hits(block, cache_tokens, replicas=1):
    mix = in_caches(Traffic.model_validate(block).mix(), Caches(cache_tokens, float, replicas))
    found = sum(each.weight * each.input_tokens * each.shared_prefix * each.found for each in mix)
    return found / sum(each.weight * each.input_tokens for each in mix)


def test_a_system_prompt_is_one_prefix(traffic):
    (request,) = traffic(files=[[record(at, [0, at + 1]) for at in range(400)]]).json["traffic"]["requests"]
    assert (request["sharedPrefixPercent"], request["distinctPrefixes"]) == (pytest.approx(50, abs=1), 1)
    assert "requestsPerPrefix" not in request


def test_equally_popular_documents_are_counted(traffic):
    rng = random.Random(0)
    records = [record(at, [rng.randrange(100), 1, 2, at]) for at in range(4000)]
    requests = traffic(files=[records]).json["traffic"]["requests"]
    most = max(requests, key=lambda each: each["weight"])
    assert most["sharedPrefixPercent"] == pytest.approx(75, abs=3)
    assert most["distinctPrefixes"] == pytest.approx(100, rel=0.3)


def test_unequal_prefixes_become_several_classes_that_can_be_pasted(traffic):
    """Half of the requests have one of 5 prefixes, and half one of 400."""
    rng = random.Random(0)
    firsts = [rng.randrange(5) if at % 2 else 5 + rng.randrange(400) for at in range(3000)]
    records = [record(at, [first, *range(at % 3 * 4 + 4)]) for at, first in enumerate(firsts)]
    block = traffic(files=[records]).json["traffic"]
    assert 0.45 < hits(block, 200_000) < 0.6 < 0.8 < hits(block, 5_000_000)
    text = traffic(files=[records], output="text").out
    pasted = yaml.safe_load(textwrap.dedent(text[text.index("  traffic:") :].split("\n\n")[0]))["traffic"]
    assert Traffic.model_validate(pasted) == Traffic.model_validate(block)


def conversations(count):
    rng = random.Random(0)
    turns = [sorted(rng.uniform(0, 600) for _ in range(20)) for _ in range(count)]
    return [
        {"requests": [{"t": at, "in": 2048, "out": 9, "hash_ids": [1, 2]} for at in own]} for own in turns
    ]


def test_a_conversation_hits_less_the_more_replicas_it_is_dealt_to(traffic):
    block = traffic(files=[conversations(40)]).json["traffic"]
    # Its first turn on each replica misses, and 20 turns reach 7.4 of 8.
    assert hits(block, 10**9) == pytest.approx(0.95, abs=0.05)
    assert hits(block, 10**9, 8) == pytest.approx(1 - 7.45 / 20, abs=0.05)


def test_conversations_that_did_not_fit_still_crowd_the_cache(traffic, monkeypatch):
    whole = traffic(files=[conversations(120)]).json["traffic"]
    monkeypatch.setattr(prefixes, "_MOST_MARKS", 40 * 20 * 7)
    assert hits(traffic(files=[conversations(120)]).json["traffic"], 80_000) == pytest.approx(
        hits(whole, 80_000), abs=0.05
    )
