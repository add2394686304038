"""Plan from a request log, then replay that log through the plan's replicas, simulated step by step.

    python -m benchmarks.replay LOG... [--model ID] [--gpu NAME] [--ttft 2s] [--tpot 50ms] [--percentile 95]

Three plans have the same classes and differ in their rate: the mean, the busiest minute, and the one that
`plimsoll traffic` gives. A plan holds if its percentile of the requests meets each target.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

from plimsoll.request_logs.reading import Hints, read_logs
from plimsoll.traffic.observed import Observed
from plimsoll.traffic.summary import summarise
from plimsoll.traffic.timeline import Timeline
from tests.traffic.planning import planned
from tests.traffic.replay import attainment, replay


class Recording(Timeline):
    """Keeps each request too."""

    def __init__(self) -> None:
        super().__init__()
        self.requests: list[tuple[float, float, float, float]] = []

    def add(self, windows: Iterable[tuple[float, float, float, float]]) -> None:
        self.requests += (added := list(windows))
        super().add(added)


def main() -> None:
    """A line for each log."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs", type=Path, nargs="+")
    for name, default in ("model", "Qwen/Qwen3-32B"), ("gpu", "H100-SXM"), ("ttft", "2s"), ("tpot", "50ms"):
        parser.add_argument(f"--{name}", default=default)
    parser.add_argument("--percentile", type=int, default=95)
    parser.add_argument("--only", metavar="NAME", help="the requests for this one of a log's models")
    args = parser.parse_args()
    targets = {"ttft": args.ttft, "tpot": args.tpot, "percentile": args.percentile}
    titles = ("the mean", "the busiest minute", "plimsoll traffic")
    print(f"{'requests/s, GPUs, within the SLO':<42}" + "".join(f"{each:>22}" for each in titles))
    for log in args.logs:
        observed = Observed(recording := Recording())
        read_logs([str(log)], Hints(model=args.only), into=observed)
        summary = summarise(observed, percentile=args.percentile)
        arrivals = [
            (at - observed.first_seconds, int(prompt), max(1, int(answer)))
            for at, _, prompt, answer in recording.requests
        ]
        model = {"id": args.model, "maxContext": int(observed.longest_tokens) + 1}
        line, rates, replayed = f"{log.name[:41]:<42}", summary.rates, {}
        for rate in (rates.mean, rates.peak.requests_per_second, summary.traffic.requests_per_second):
            traffic = summary.traffic.to_object() | {"requestsPerSecond": rate}
            replica, count, slo = planned(model, args.gpu, targets, traffic)
            if (replica, count) not in replayed:
                replayed[replica, count] = attainment(replay(replica, count, arrivals), slo)
            line += f"{rate:10.3g}{count * replica.gpus:4}{replayed[replica, count]:8.1%}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
