"""Work out the estimates' ranges from left-out predictions, and test them on labs that had no part in them.

    python benchmarks/error_ranges.py SERVING.csv... --left-out LEFT_OUT.json

fit_speed.py writes LEFT_OUT.json from the same tables. This prints values for plimsoll/sizing/trust.py.
"""

import argparse
import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from measured_runs import MeasuredRun, load_runs

from plimsoll.planning.correction import layout_key
from plimsoll.sizing.traffic import LoadKind
from plimsoll.sizing.trust import TIME_ERRORS, Evidence, TimeError, evidence_for

BEYOND_EACH_END = 0.1


@dataclass(frozen=True)
class Residual:
    """Measured over predicted times of one run."""

    run: MeasuredRun
    evidence: Evidence
    kind: LoadKind
    time: float
    ttft: float | None  # None once a measurement has corrected the run


def residuals(runs: Sequence[MeasuredRun], left_out: Path) -> list[Residual]:
    """Of the runs that measured latency."""
    found = []
    for run, stored in zip(runs, json.loads(left_out.read_text())["runs"], strict=True):
        case = run.case
        if case.load and "latency" in run.measured:
            time, ttft = (run.measured[each] / stored["predicted"][each] for each in ("latency", "ttft"))
            found.append(Residual(run, evidence_for(case.replica, case.mix), case.load.kind, time, ttft))
    return found


def once_measured(found: Sequence[Residual]) -> list[Residual]:
    """What is left of each, once the same server's runs at other loads have corrected it."""
    servers = defaultdict(list)
    for each in found:
        replica = each.run.case.replica
        key = each.run.lab, replica.model, layout_key(replica), replica.engine.version, each.run.case.mix
        servers[key].append(each)
    return [
        replace(
            each,
            evidence=Evidence.OWN,
            time=each.time / statistics.geometric_mean(other.time for other in runs if other is not each),
            ttft=None,
        )
        for runs in servers.values()
        if len(runs) > 2
        for each in runs
    ]


def quantile(found: Sequence[Residual], figure: Callable[[Residual], float], share: float) -> float:
    """A lab's runs share its quirks, so a lab counts by the root of its size."""
    sizes, ordered = Counter(each.run.lab for each in found), sorted(found, key=figure)
    below = list(accumulate(sizes[each.run.lab] ** -0.5 for each in ordered))
    reaching = (each for each, weight in zip(ordered, below, strict=True) if weight >= share * below[-1])
    return round(figure(next(reaching)), 2)


def time_errors(found: Sequence[Residual]) -> dict[Evidence, TimeError]:
    """The narrowest and the widest range are assumed, so they are kept, and only tested."""

    def error_of(own: Sequence[Residual], least_slow: float) -> TimeError:
        typical, p90 = (quantile(own, lambda each: abs(1 / each.time - 1), share) for share in (0.5, 0.9))
        # A few labs cannot show to which side the next one errs, so both sides are pooled.
        either_way = quantile(own, lambda each: max(each.time, 1 / each.time), 1 - 2 * BEYOND_EACH_END)
        slow = max(least_slow, either_way)
        return TimeError(typical, p90, round(1 / slow, 2), slow)

    def with_assumed_range(error: TimeError, evidence: Evidence) -> TimeError:
        return error._replace(fast=TIME_ERRORS[evidence].fast, slow=TIME_ERRORS[evidence].slow)

    many = error_of([each for each in found if each.evidence is Evidence.MANY_RUNS], 1.0)
    few = error_of([each for each in found if each.evidence is Evidence.FEW_RUNS], many.slow)
    return {
        Evidence.OWN: with_assumed_range(error_of(once_measured(found), 1.0), Evidence.OWN),
        Evidence.MANY_RUNS: many,
        Evidence.FEW_RUNS: few,
        Evidence.NO_RUNS: with_assumed_range(few, Evidence.NO_RUNS),
    }


def ttft_skews(
    found: Sequence[Residual], errors: dict[Evidence, TimeError]
) -> dict[LoadKind, tuple[float, float]]:
    """What TTFT needs beyond the ends of `errors`."""
    skews = {}
    for kind in sorted({each.kind for each in found}):
        own = [each for each in found if each.kind == kind and each.ttft]
        fast = quantile(own, lambda each: each.ttft / errors[each.evidence].fast, BEYOND_EACH_END)
        slow = quantile(own, lambda each: each.ttft / errors[each.evidence].slow, 1 - BEYOND_EACH_END)
        skews[kind] = min(1.0, fast), max(1.0, slow)
    return skews


def main() -> None:
    """Print the ranges, then how many runs fall outside those that were made without their lab."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--left-out", type=Path, required=True)
    args = parser.parse_args()
    found = residuals(load_runs(*args.files), args.left_out)
    errors = time_errors(found)
    for evidence, error in errors.items():
        print(f"Evidence.{evidence.name}: TimeError{tuple(error)},")
    print(f"TTFT_SKEWS = {ttft_skews(found, errors)}")
    outside = defaultdict(list)
    for lab in sorted({each.run.lab for each in found}):
        others = [each for each in found if each.run.lab != lab]
        errors = time_errors(others)
        skews = ttft_skews(others, errors)
        own = [each for each in found if each.run.lab == lab]
        for each in (*own, *once_measured(own)):
            _, _, fast, slow = errors[each.evidence]
            titles = [each.evidence.name, *([] if each.evidence is Evidence.OWN else [lab, "all"])]
            for title in titles:
                outside[title].append((each.time < fast, each.time > slow))
            if each.ttft:
                fast_skew, slow_skew = skews[each.kind]
                outside[f"TTFT, {each.kind}"].append(
                    (each.ttft < fast * fast_skew, each.ttft > slow * slow_skew)
                )
    print(f"\n{'With its lab left out':<24}{'runs':>6}{'faster':>8}{'slower':>8}")
    for title, runs in sorted(outside.items()):
        faster, slower = map(statistics.fmean, zip(*runs, strict=True))
        print(f"{title:<24}{len(runs):6}{faster:8.0%}{slower:8.0%}")


if __name__ == "__main__":
    main()
