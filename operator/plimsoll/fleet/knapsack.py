"""One option for each item, within shared supplies: the most items, tier by tier, and then the least cost.

Shadow prices, found by subgradient steps, give each item a first option. A beam search over the changes that
cost least at those prices then repairs what does not fit. It is a heuristic, and its work is bounded.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from heapq import nsmallest
from operator import add, mul, sub
from typing import NamedTuple

_PRICE_STEPS, _STEP_DECAY = 90, 0.94
_CHANGES_PER_ITEM = 5
_STATES_IN_ALL, _FEWEST_STATES, _MOST_STATES = 4000, 12, 120
_MOST_PASSES = 2


@dataclass(frozen=True, slots=True)
class Supply:
    """Of one kind of unit. Those beyond `present` come in lots, which are paid for whole."""

    most: int
    price: float = 0.0
    prepaid: float = 0.0
    present: int = 0
    lot: int = 1

    def cost(self, units: int) -> float:
        """What so many add to the bill."""
        spare = -(units - self.present) % self.lot if units > self.present else 0
        return self.price * max(0.0, units + spare - self.prepaid)


@dataclass(frozen=True, slots=True, eq=False)
class Option:
    """`cost` is besides that of the supplies."""

    uses: Mapping[Hashable, int]
    cost: float = 0.0


Item = Sequence[Option]
Picks = list[Option | None]
Supplies = Mapping[Hashable, Supply]


def with_tier(items: Sequence[Item], picks: Picks, supplies: Supplies) -> Picks:
    """`picks` are for the first items, which all stay placed. Of the rest, the most, then the earliest."""
    settled = len(picks)
    picks = _first_fit(items, picks, supplies)
    if all(picks):
        return picks
    # More than any saving, so that cost decides nothing here.
    worth = 10 * sum(each.price * each.lot + 1 for each in supplies.values())
    worth *= max((sum(option.uses.values()) for item in items for option in item), default=1)
    count = len(items) - settled
    leaving = [Option({}, worth * (1 + (count - index) / count**2)) for index in range(count)]
    costless = {key: Supply(each.most) for key, each in supplies.items()}
    found = _Search(
        [*items[:settled], *([*item, out] for item, out in zip(items[settled:], leaving, strict=True))],
        costless,
    ).best([pick or leaving[index - settled] for index, pick in enumerate(picks)])
    return [each if each.uses else None for each in found]


def cheapest(items: Sequence[Item], picks: Picks, supplies: Supplies) -> Picks:
    """The same items placed, for no more than `picks` cost."""
    placed = [item for item, pick in zip(items, picks, strict=True) if pick]
    found = iter(_Search(placed, supplies).best([each for each in picks if each]) if placed else ())
    return [pick and next(found) for pick in picks]


def _size(option: Option) -> int:
    return max(option.uses.values())


def _first_fit(items: Sequence[Item], picks: Picks, supplies: Supplies) -> Picks:
    """The smallest first, each by its smallest option that fits."""
    used: Counter[Hashable] = Counter()
    for pick in filter(None, picks):
        used.update(pick.uses)
    more: Picks = [*picks, *[None] * (len(items) - len(picks))]
    for index in sorted(
        range(len(picks), len(items)), key=lambda index: min(map(_size, items[index]), default=0)
    ):
        for option in sorted(items[index], key=lambda each: sum(each.uses.values())):
            if all(used[key] + units <= supplies[key].most for key, units in option.uses.items()):
                used.update(option.uses)
                more[index] = option
                break
    return more


_Units = tuple[int, ...]  # of each supply


class _Dense(NamedTuple):
    units: _Units
    cost: float
    option: Option


class _Change(NamedTuple):
    """One item's new option, and the changes made before it."""

    item: int
    to: _Dense
    earlier: "_Change | None"


class _Search:
    def __init__(self, items: Sequence[Item], supplies: Supplies) -> None:
        self._supplies = list(supplies.values())
        self._items = [
            [_Dense(tuple(each.uses.get(key, 0) for key in supplies), each.cost, each) for each in item]
            for item in items
        ]
        self._prices = self._shadow_prices()
        self._paid = cache(self._paid_for)
        self._off_price = cache(self._off_price_of)

    def best(self, feasible: Sequence[Option]) -> list[Option]:
        """No worse than `feasible`."""
        best = [
            next(each for each in item if each.option is pick)
            for item, pick in zip(self._items, feasible, strict=True)
        ]
        best = min(best, self._repaired(self._favourites(self._prices)), key=self._total)
        for _ in range(_MOST_PASSES):
            found = self._repaired(self._repaired(best, largest_first=True))
            if self._total(found) >= self._total(best) - 1e-9:
                break
            best = found
        return [each.option for each in best]

    def _at(self, prices: Sequence[float]) -> Callable[[_Dense], float]:
        return lambda each: each.cost + sum(map(mul, prices, each.units))

    def _favourites(self, prices: Sequence[float]) -> list[_Dense]:
        at_prices = self._at(prices)
        return [min(item, key=at_prices) for item in self._items]

    def _shadow_prices(self) -> list[float]:
        """At which the items would ask for about what each supply gives at that price."""
        prices = [each.price for each in self._supplies]
        least = 0.1 * max(prices) or 0.001 * max(each.cost for item in self._items for each in item) or 1.0
        for step in (_STEP_DECAY**number for number in range(_PRICE_STEPS)):
            asked = _sum(self._favourites(prices))
            excess = list(map(_excess, self._supplies, prices, asked))
            if not (norm := math.hypot(*excess)):
                break
            for index, (supply, old) in enumerate(zip(self._supplies, prices, strict=True)):
                new = max(0.0, old + step * (old + least) * excess[index] / norm)
                prices[index] = supply.price if min(old, new) < supply.price < max(old, new) else new
        return prices

    def _paid_for(self, units: _Units) -> float:
        pairs = zip(self._supplies, units, strict=True)
        return sum(each.cost(n) if n <= each.most else math.inf for each, n in pairs)

    def _off_price_of(self, units: _Units) -> tuple[float, float]:
        """The units' worth at the shadow prices, and how much more they really cost, a shortfall included."""
        worth, dearest = sum(map(mul, self._prices, units)), max(self._prices)
        pairs = zip(self._supplies, units, strict=True)
        paid = sum(each.cost(n) + (2 * dearest + 1) * max(0, n - each.most) for each, n in pairs)
        return worth, paid - worth

    def _total(self, picks: Sequence[_Dense]) -> float:
        return self._paid(_sum(picks)) + sum(each.cost for each in picks)

    def _repaired(self, start: Sequence[_Dense], *, largest_first: bool = False) -> list[_Dense]:
        """Takes the items in turn, those nearest to a change first. Paths to the same use are merged.

        A large item can change only if it comes early, with many small ones left to make up for it.
        """
        at_prices = self._at(self._prices)
        changes = [
            (at_prices(others[0]) - at_prices(now), index, others)
            for index, (item, now) in enumerate(zip(self._items, start, strict=True))
            if (others := nsmallest(_CHANGES_PER_ITEM, (each for each in item if each is not now), at_prices))
        ]
        changes.sort(key=lambda each: -sum(start[each[1]].units) if largest_first else each[0])
        width = max(_FEWEST_STATES, min(_MOST_STATES, _STATES_IN_ALL // len(start)))
        states: dict[_Units, tuple[float, _Change | None]] = {_sum(start): (0.0, None)}
        least, path = self._paid(_sum(start)), None
        for turn, (_, index, others) in enumerate(changes):
            before = list(states.items())
            for other in others:
                more, dearer = (
                    tuple(map(sub, other.units, start[index].units)),
                    other.cost - start[index].cost,
                )
                for units, (cost, earlier) in before:
                    after, total = tuple(map(add, units, more)), cost + dearer
                    if after not in states or total < states[after][0] - 1e-9:
                        states[after] = total, _Change(index, other, earlier)
                        if total + self._paid(after) < least - 1e-9:
                            least, path = total + self._paid(after), states[after][1]
            # What does not fit yet matters more as the items that could make up for it run out.
            urgency = 0.3 + 0.7 * turn / len(changes)
            ranked = sorted(
                (cost + (off := self._off_price(units))[0] + urgency * off[1], units)
                for units, (cost, _) in states.items()
            )
            states = {units: states[units] for _, units in ranked[:width]}
        picks = list(start)
        while path:
            picks[path.item], path = path.to, path.earlier
        return picks


def _sum(picks: Sequence[_Dense]) -> _Units:
    return tuple(map(sum, zip(*(each.units for each in picks), strict=True)))


def _excess(supply: Supply, price: float, asked: int) -> float:
    """What is asked beyond what it gives at that price. Below its own price, it gives only the prepaid."""
    prepaid = min(supply.prepaid, supply.most)
    fewest = 0 if not price else supply.most if price > supply.price else prepaid
    most = supply.most if price >= supply.price else prepaid
    # An unlimited supply must not drown the others.
    return max(asked - max(fewest, min(most, asked)), -asked - 1)
