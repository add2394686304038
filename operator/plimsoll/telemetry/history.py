"""vLLM's past load, from a Prometheus."""

import json
import math
import re
import statistics
from collections.abc import Mapping, Sequence

from plimsoll.api.units import SECONDS_PER_DAY
from plimsoll.errors import PlimsollError
from plimsoll.telemetry.prometheus_api import PrometheusAPI
from plimsoll.traffic.observed import Observed
from plimsoll.traffic.timeline import Timeline
from plimsoll.vllm.metrics import COUNTERS, CounterName

DEFAULT_DAYS, MOST_DAYS = 7, 90
_MOST_POINTS = 10_900  # Prometheus answers with up to 11,000
_STEPS_SECONDS = (1, 5, 10, 15, 30, 60, 120, 300, 600, 900)
_SURVEY_SECONDS = 900
_USUAL_SCRAPE_SECONDS = 60
# Series that differ in these alone are copies, from an HA pair or two monitors, and must not be added up.
_COPY_LABELS = "job, service, endpoint, container, prometheus, prometheus_replica, replica"
_LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")


class NoHistoryError(PlimsollError):
    """Prometheus answered, and has no request of those servers."""


def label_is(name: str, *values: str) -> str:
    """A matcher for any of these values, which stay text whatever they hold."""
    if len(values) == 1:
        return _matcher(name, "=", values[0])
    return label_matches(name, "|".join(map(literal_pattern, values)))


def label_matches(name: str, pattern: str) -> str:
    """A matcher for a regular expression. Put users' text in it through `literal_pattern`."""
    return _matcher(name, "=~", pattern)


def literal_pattern(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def _matcher(name: str, operator: str, value: str) -> str:
    if not _LABEL_NAME.fullmatch(name) or name.startswith("__"):
        raise PlimsollError(f"{name!r} is not the name of a Prometheus label: use letters, digits and _")
    return name + operator + json.dumps(value, ensure_ascii=False)


async def read_history(api: PrometheusAPI, matchers: Sequence[str], days: float = DEFAULT_DAYS) -> Observed:
    """The load on all servers that match, together, for `traffic.summary.summarise`.

    Raises NoHistoryError if they finished no request in that time, and QueryError if a query fails.
    """
    labels = "{" + ",".join(matchers) + "}"
    finished = COUNTERS["finished"][0] + labels
    nothing = NoHistoryError(
        f"Prometheus has no request in {finished.removesuffix('{}')} in the last {days:g} days: check that "
        "it scrapes vLLM, and the labels"
    )
    now, _ = await api.query("vector(1)")
    start = now - days * SECONDS_PER_DAY
    survey = (now - (now - start) // _SURVEY_SECONDS * _SURVEY_SECONDS, now, _SURVEY_SECONDS)
    recent = f"{finished}[{_SURVEY_SECONDS}s]"
    if not (present := await api.query_range(f"count(count_over_time({recent}))", *survey)):
        raise nothing
    start, end = max(start, min(present) - _SURVEY_SECONDS), max(present)
    gaps = await api.query_range(f"max(idelta({recent}) / irate({recent}) > 0)", *survey)
    scrape_seconds = statistics.median(gaps.values()) if gaps else _USUAL_SCRAPE_SECONDS
    least = max(0.9 * scrape_seconds, (end - start) / _MOST_POINTS)
    step = next((each for each in _STEPS_SECONDS if each >= least), _STEPS_SECONDS[-1])
    history = _History(api, labels, end - (end - start) // step * step, end, step, scrape_seconds)

    rates, prompts, answers = [await history.rates(each) for each in _RATES]
    observed = Observed(Timeline(step, end), is_in_steps=True)
    observed.timeline.add(
        (at - step, rate * step, prompts.get(at, 0.0) * step, answers.get(at, 0.0) * step)
        for at, rate in rates.items()
    )
    observed.requests = sum(rates.values()) * step
    if not observed.requests:
        raise nothing
    observed.cover(min(rates) - step, max(rates))
    by_model = await history.increase(COUNTERS["finished"], "model_name")
    observed.models.update({name: round(count) for name, count in by_model.items() if name and count >= 1})
    means = [sum(each.values()) * step / observed.requests for each in (prompts, answers)]
    await _add_lengths(observed, history, means)
    return observed


_RATES: tuple[CounterName, ...] = ("finished", "input_tokens", "output_tokens")


class _History:
    def __init__(
        self, api: PrometheusAPI, labels: str, start: float, end: float, step: int, scrape_seconds: float
    ) -> None:
        self._api, self._labels, self._start, self._end, self._step = api, labels, start, end, step
        # One scrape more than a step, so that no time falls between two windows, and a little for jitter.
        self._window_ms = math.ceil(1000 * (max(step, scrape_seconds) + 1.1 * scrape_seconds))

    async def rates(self, counter: CounterName) -> dict[float, float]:
        """A second, in the step up to each time."""
        each = f"rate({COUNTERS[counter][0]}{self._labels}[{self._window_ms}ms])"
        query = f"sum(max without ({_COPY_LABELS}) ({each}))"
        return await self._api.query_range(query, self._start, self._end, self._step)

    async def increase(self, names: Sequence[str], by: str = "") -> dict[str, float]:
        """Over the whole time, for each value of a label. Of several names, the first that a server has."""
        seconds = round(self._end - self._start) + self._step
        each = " or ".join(f"increase({name}{self._labels}[{seconds}s] @ {self._end:.3f})" for name in names)
        _, samples = await self._api.query(f"sum by ({by}) (max without ({_COPY_LABELS}) ({each}))")
        return {labels.get(by, ""): value for _, labels, value in samples if math.isfinite(value)}

    async def total(self, *names: str) -> float:
        return sum((await self.increase(names)).values())


async def _add_lengths(observed: Observed, history: _History, means: Sequence[float]) -> None:
    """The histograms do not say which answer went with which prompt, so any goes with any."""
    sides = []
    for name, mean in zip(
        ("vllm:request_prompt_tokens", "vllm:request_generation_tokens"), means, strict=True
    ):
        buckets = await history.increase([f"{name}_bucket"], "le")
        lengths = _lengths(buckets, await history.total(f"{name}_sum"))
        observed.has_only_means |= not lengths
        sides.append(lengths or [(mean, 1.0)])
    queries, hits = (
        await history.total(*COUNTERS["prefix_queries"]),
        await history.total(*COUNTERS["prefix_hits"]),
    )
    hit_share = hits / queries if queries else 0.0
    observed.lengths.add(
        (observed.requests * share * other, prompt, answer, prompt * hit_share)
        for prompt, share in sides[0]
        for answer, other in sides[1]
        if prompt > 0
    )


def _lengths(cumulative: Mapping[str, float], all_tokens: float) -> list[tuple[float, float]]:
    """A length and a share for each bucket. All lie as far into their buckets as makes the mean right."""
    bounds: dict[float, float] = {}
    for bound, count in cumulative.items():
        if re.fullmatch(r"\+Inf|\d+(\.\d*)?(e\+?\d+)?", bound):  # 1 and 1.0 are one bound
            bounds[float(bound)] = bounds.get(float(bound), 0.0) + count
    buckets, low, below = [], 0.0, 0.0
    for high, count in sorted(bounds.items()):
        # Servers with a shorter context lack the higher bounds, so a count can seem to fall.
        if count - below > 1e-9 * count:
            buckets.append((low, (2.5 * low if math.isinf(high) else high) - low, count - below))
        low, below = high, max(below, count)
    if not all_tokens or not (room := sum(width * count for _, width, count in buckets)):
        return []
    depth = max(0.0, min(1.0, (all_tokens - sum(low * count for low, _, count in buckets)) / room))
    scale = all_tokens / sum((low + depth * width) * count for low, width, count in buckets)
    return [((low + depth * width) * scale, count / below) for low, width, count in buckets]
