"""A replica count that depends on itself, as it does when the count changes the prefix hit rate."""

from collections.abc import Callable

_GUESSES = 6
_MOST_REPLICAS = 10**9


def least_sufficient(needed: Callable[[int], int]) -> int:
    """A count that is no less than what is `needed` at that count, while one fewer is not.

    Putting each answer back in may swing for ever: few routed replicas miss and ask for many, which hit and
    ask for few. So answers only serve as guesses within a bracket that always narrows.
    """
    short, enough, tried, guesses = 0, _MOST_REPLICAS, 1, _GUESSES
    while enough - short > 1:
        asked = needed(tried)
        short, enough = (short, tried) if asked <= tried else (tried, enough)
        guesses -= 1
        if guesses <= 0 or not short <= asked <= enough:
            asked = max(asked, 2 * short) if enough == _MOST_REPLICAS else (short + enough) // 2
        tried = min(max(asked, short + 1), enough - 1)
    return enough
