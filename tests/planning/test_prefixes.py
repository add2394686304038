"""Many prefixes: the hit rate, what it does to a replica, and the count that depends on it."""

import random
from collections import OrderedDict

import pytest

from plimsoll.bench.inputs import with_lengths
from plimsoll.errors import PlimsollError
from plimsoll.explanation.assemble import explain_outcome
from plimsoll.manifests.documents import Document
from plimsoll.manifests.inventory import take_inventory
from plimsoll.manifests.reading import Manifest
from plimsoll.planning.count import least_sufficient
from plimsoll.planning.sizing import needed_replicas
from plimsoll.preview.scaled_traffic import with_traffic_times
from plimsoll.rollout.choice.sticky import spec_hash
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.prefix_cache import Caches, hit_rate, in_caches, on_replica
from plimsoll.sizing.speed.queueing import server_for
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import Load, Prefixes, RequestClass
from tests.planning.scenes import LLAMA_70B, deployment, outcome, plans, pool, resource_and_model

H200 = pool("h200")
ROUTED = {"endpoint": {"routing": "CacheAware"}}


def agents(rate=10, **prefixes):
    request = {"inputTokens": 30_000, "outputTokens": 500, "sharedPrefixPercent": 90} | prefixes
    return {"traffic": {"requestsPerSecond": rate, "requests": [request]}, "placement": {"tensorParallel": 4}}


def planned(spec):
    return outcome(LLAMA_70B, spec, H200).plan


@pytest.fixture(scope="module")
def replica():
    return outcome(LLAMA_70B, agents(), H200).decision.chosen.sizing.replica


def kind(prefixes, shared=0.9):
    return RequestClass(30_000, 500, shared_prefix=shared, prefixes=prefixes)


@pytest.mark.parametrize("uses", [float("inf"), 4])
@pytest.mark.parametrize(("replicas", "is_routed"), [(1, False), (6, False), (6, True)])
def test_the_hit_rate_is_that_of_lru_caches(uses, replicas, is_routed):
    """Prompts of three blocks, two of them the prefix, in caches of 150 blocks."""
    rng, live, homes, hits = random.Random(0), list(range(200)), {}, []
    caches = [OrderedDict() for _ in range(replicas)]
    for at in range(8000):
        prefix = live[slot := rng.randrange(len(live))]
        live[slot] = at + 1000 if rng.random() < 1 / uses else prefix
        anywhere = rng.randrange(replicas)
        cache = caches[homes.setdefault((rng.randrange(2), prefix), anywhere) if is_routed else anywhere]
        hits.append((prefix, 0) in cache)
        for block in (("own", at), (prefix, 1), (prefix, 0)):
            cache[block] = cache.pop(block, None)
        while len(cache) > 150:
            cache.popitem(last=False)
    mix = (RequestClass(3, 0, shared_prefix=2 / 3, prefixes=Prefixes(200, uses)),)
    (seen,) = in_caches(mix, Caches(150, float, replicas), 0.0 if is_routed else None)
    assert seen.found == pytest.approx(sum(hits[2000:]) / 6000, abs=0.04)


def test_kinds_of_request_in_one_set_share_their_prefixes(replica):
    one, named = kind(Prefixes(60)), kind(Prefixes(60, name="docs"))
    assert (
        hit_rate(replica, (named, named)) == hit_rate(replica, (one,)) > 1.5 * hit_rate(replica, (one, one))
    )


def test_a_router_follows_only_a_long_prefix_and_loses_hits_to_busy_replicas(replica):
    def found(shared, **routing):
        return on_replica((kind(Prefixes(100), shared),), replica, 16, **routing)[0].found

    assert found(0.2, is_routed=True) == found(0.2)
    assert found(0.9) + 0.3 < found(0.9, is_routed=True, running=25) < found(0.9, is_routed=True) - 0.05


def test_a_prefix_takes_cache_once(replica):
    tokens = estimate_memory(replica).kv_cache_tokens
    few, very_many = (server_for(replica, (kind(Prefixes(n)),)).mix_work for n in (4, 10**6))
    assert few.full_length_requests == pytest.approx((tokens - 4 * 27_000) / 3500, rel=0.05)
    assert very_many.full_length_requests == pytest.approx(tokens / 30_500, rel=0.02)


def test_the_tail_sees_whole_misses(replica):
    def ttft(requests):
        return predict(replica, (requests,), Load("rate", 0.001)).ttft_seconds

    assert ttft(kind(Prefixes(50, found=0.8))) == pytest.approx(ttft(kind(None, shared=0)), rel=0.05)


def test_one_prefix_is_the_default():
    assert planned(agents(distinctPrefixes=1)) == planned(agents())
    assert planned(agents()).predicted.prefix_hit_percent == pytest.approx(90, abs=0.3)
    assert planned(agents(sharedPrefixPercent=0, distinctPrefixes=9)).predicted.prefix_hit_percent is None
    assert spec_hash(resource_and_model(LLAMA_70B, agents())[0]) == "9f5c34258fb3"  # as before the field


def test_many_prefixes_need_several_times_the_replicas_and_a_router_wins_most_back():
    many = agents(distinctPrefixes=100)
    one, plain, routed = planned(agents()), planned(many), planned(many | ROUTED)
    assert one.replicas < routed.replicas < plain.replicas / 2
    assert plain.predicted.prefix_hit_percent < 40 < 80 < routed.predicted.prefix_hit_percent


def test_nothing_hits_without_prefix_caching():
    spec = agents(distinctPrefixes=100) | {"engine": {"args": ["--no-enable-prefix-caching"]}}
    assert planned(spec | ROUTED).predicted.prefix_hit_percent == 0
    assert planned(spec | ROUTED).replicas == planned(spec).replicas


@pytest.mark.parametrize("rate", [0.5, 4, 30])
@pytest.mark.parametrize("more", [{}, ROUTED])
def test_the_count_is_the_least_that_is_enough_at_its_own_hit_rate(rate, more):
    spec = agents(rate, distinctPrefixes=300, requestsPerPrefix=20) | more
    chosen = outcome(LLAMA_70B, spec, H200).decision.chosen
    demand, replica, count = chosen.request.demand, chosen.sizing.replica, chosen.planned_replicas

    def needed(replicas):
        return needed_replicas(demand.on(replica, replicas).margin(replica).counted_load, demand)

    assert needed(count) <= count
    assert count == 1 or needed(count - 1) > count - 1


@pytest.mark.parametrize(
    ("needed", "count"),
    [
        (lambda n: 100 if n < 37 else 2, 37),
        (lambda n: 7, 7),
        (lambda n: min(n + 1, 500), 500),
        (lambda n: 1, 1),
    ],
)
def test_the_search_for_a_count_ends_where_putting_answers_back_would_not(needed, count):
    assert least_sufficient(needed) == count


def test_a_stated_count_has_its_own_hit_rate():
    hits = [planned(agents(1, distinctPrefixes=300) | ROUTED | {"replicas": n}) for n in (4, 40)]
    assert hits[0].predicted.prefix_hit_percent + 40 < hits[1].predicted.prefix_hit_percent


def test_a_target_that_only_hits_can_meet_points_to_the_router():
    spec = agents(2, distinctPrefixes=100) | {"slo": {"ttft": "2s"}, "placement": {}}
    only_four = pool("h200", "gpusPerNode: 4")
    assert "set endpoint.routing to CacheAware" in outcome(LLAMA_70B, spec, only_four).state.notice.message
    assert outcome(LLAMA_70B, spec | ROUTED, only_four).plan.predicted.ttft_ms < 2000


def test_explain_offers_the_router_net_of_its_cost_and_only_where_it_pays():
    def offers(spec):
        found = plans(deployment(LLAMA_70B, spec), H200).deployments[0]
        savings = explain_outcome(found.resource, found.outcome).savings
        return [each for each in savings.offers if each.kind == "cacheAware"]

    many = agents(distinctPrefixes=100)
    (offer,) = offers(many)
    gross = (planned(many).cost.per_hour - planned(many | ROUTED).cost.per_hour) * 730
    assert offer.saves_per_month == pytest.approx(gross - 73)
    assert offers(agents()) == offers(agents(0.1, distinctPrefixes=100)) == offers(many | ROUTED) == []


def test_more_traffic_brings_more_conversations_but_no_more_documents():
    spec = agents(distinctPrefixes=100)
    spec["traffic"]["requests"].append(spec["traffic"]["requests"][0] | {"requestsPerPrefix": 5})
    inventory = take_inventory([Manifest(deployment(LLAMA_70B, spec), Document("test"))], "default")
    ((resource, _),) = with_traffic_times(inventory, 3).resources.values()
    assert [each.distinct_prefixes for each in resource.spec.traffic.requests] == [100, 300]


def test_bench_does_not_pass_one_prefix_off_as_many():
    with pytest.raises(PlimsollError, match="give --shared-prefix-percent"):
        with_lengths((kind(Prefixes(100)),), None, None, None, None)
    assert with_lengths((kind(Prefixes(100)),), None, None, None, 40) == (kind(None, shared=0.4),)


def test_no_gain_is_counted_where_the_router_may_not_read_prompts():
    spec = agents(distinctPrefixes=100) | {"engine": {"image": "vllm/vllm-openai:v0.20.0"}}
    assert planned(spec | ROUTED).replicas == planned(spec).replicas
