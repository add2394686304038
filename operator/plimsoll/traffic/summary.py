"""What was observed, as the `traffic` of a spec, with the figures behind it."""

from dataclasses import dataclass

from plimsoll.api.deployment import Request, Traffic
from plimsoll.errors import PlimsollError
from plimsoll.traffic.day import Day, day_of
from plimsoll.traffic.lengths import SIDES, Cell, classes_of, mean, quantile, spread_of
from plimsoll.traffic.observed import Observed
from plimsoll.traffic.prefix_classes import with_prefixes
from plimsoll.traffic.prefixes import SharedTokens
from plimsoll.traffic.rate import Rates, rates_of

_MOST_REQUESTS_PER_SECOND = 1e7  # that a spec takes


@dataclass(frozen=True, slots=True)
class Tokens:
    """Of prompts or of answers."""

    mean: float
    p50: float
    p95: float
    p99: float


@dataclass(frozen=True, slots=True)
class Summary:
    observed: Observed
    traffic: Traffic
    rates: Rates
    day: Day
    input_tokens: Tokens | None  # None: the source has no lengths, and `traffic` has those given for that
    output_tokens: Tokens | None
    cached_share: float  # of prompt tokens, as the server reported it
    sharing: SharedTokens | None


def summarise(observed: Observed, unknown_lengths: Request | None = None, percentile: int = 95) -> Summary:
    """`percentile` is the SLO's. Raises PlimsollError if there is too little to take a rate from."""
    if not observed.requests:
        raise PlimsollError("the input has no requests: give a log or a period that has some")
    if observed.seconds <= 0:
        raise PlimsollError("all requests have the same time, so they have no rate: give a longer log")
    cells = observed.lengths.cells()
    rates = rates_of(observed, cells, percentile)
    if rates.to_size_for > _MOST_REQUESTS_PER_SECOND:
        raise PlimsollError(f"this comes to {rates.to_size_for:.3g} requests a second: check --time-unit")
    total = sum(each.requests for each in cells)
    classes = classes_of(cells) if cells else []
    requests = [_request(each, total) for each in classes]
    sharing = observed.prefixes.sharing({each.key for each in cells}) if observed.prefixes.prompts else None
    if sharing and sharing.repeated:
        requests = with_prefixes(requests, classes, observed.prefixes)
    block = {
        "requestsPerSecond": float(f"{rates.to_size_for:.4g}"),
        "requests": requests or [unknown_lengths or Request()],
    }
    prompts, answers = (
        Tokens(mean(cells, side), *(quantile(cells, side, share) for share in (0.5, 0.95, 0.99)))
        if cells
        else None
        for side in SIDES
    )
    return Summary(
        observed,
        Traffic.model_validate(block),
        rates,
        day_of(observed, rates.resolution_seconds),
        prompts,
        answers,
        _cached_share(cells) if cells else 0.0,
        sharing,
    )


def _cached_share(cells: list[Cell]) -> float:
    return mean(cells, lambda cell: cell.cached_tokens) / mean(cells, SIDES[0])


def _request(cells: list[Cell], all_requests: float) -> Request:
    shared = _cached_share(cells)
    input_tokens, output_tokens = (max(1, round(mean(cells, side))) for side in SIDES)
    return Request.model_validate(
        {
            "weight": float(f"{100 * sum(each.requests for each in cells) / all_requests:.3g}"),
            "inputTokens": input_tokens,
            "outputTokens": output_tokens,
            "spreadPercent": int(100 * spread_of(cells)),
            "sharedPrefixPercent": min(99, round(100 * shared)),
        }
    )
