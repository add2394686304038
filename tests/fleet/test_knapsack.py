"""The search beside every possible answer, on cases small enough to list them."""

from collections import Counter
from itertools import product
from random import Random

import pytest

from plimsoll.fleet.knapsack import Option, Supply, cheapest, with_tier


def case(random):
    supplies = {
        "reserved": Supply(8, 2.0, prepaid=8, present=8),
        "fixed": Supply(most := random.randint(2, 12), 2.5, present=most),
        "growing": Supply(random.choice((0, 8, 16)), 3.0, lot=8),
    }
    items = [
        [Option({key: random.randint(1, 8)}) for key in random.sample(sorted(supplies), random.randint(1, 3))]
        for _ in range(6)
    ]
    return items, supplies


def cost(picks, supplies):
    """None if they do not fit."""
    used = sum((Counter(each.uses) for each in picks if each), Counter())
    if any(used[key] > each.most for key, each in supplies.items()):
        return None
    return sum(each.cost(used[key]) for key, each in supplies.items())


def placed(picks):
    return [pick is not None for pick in picks]


@pytest.mark.parametrize("seed", range(20))
def test_it_places_the_most_of_a_tier_and_then_pays_the_least(seed):
    items, supplies = case(Random(seed))
    every = product(*([None, *item] for item in items))
    possible = [(placed(each), paid) for each in every if (paid := cost(each, supplies)) is not None]

    first = with_tier(items[:3], [], supplies)
    assert sum(placed(first)) == max(sum(which[:3]) for which, _ in possible)
    picks = cheapest(items, with_tier(items, first, supplies), supplies) if all(first) else first + [None] * 3
    assert placed(picks)[:3] == placed(first)
    if all(first):
        assert sum(placed(picks)) == max(sum(which) for which, _ in possible if all(which[:3]))
        assert cost(picks, supplies) == min(paid for which, paid in possible if which == placed(picks))
