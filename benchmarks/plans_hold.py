"""Plan measured runs with the planner, and count the plans that promise what the measurement refutes.

    python benchmarks/plans_hold.py SERVING.csv... [--left-out LEFT_OUT.json] [--percentile 95] [--no-margin]

Each run is asked for at 20 times its load, on its own GPU, layout and flags, so 20 replicas are known to give
its measured latency. A target 5% under that must not get 20 replicas or fewer; one 10% over it should get
few more than 20. With fit_speed.py's LEFT_OUT.json, a lab has no part in the constants or the ranges that
plan its runs. Only mean latencies were measured, so the targets are for the median unless told otherwise.
"""

import argparse
import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from decision import empty_caches
from error_ranges import residuals, time_errors
from measured_runs import MeasuredRun, load_runs

from plimsoll.api.base import Object
from plimsoll.api.resource import Resource
from plimsoll.api.status import Plan
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.pools import unlimited_pool
from plimsoll.cluster.view import ClusterView
from plimsoll.fleet.plan import plan_fleet
from plimsoll.preview.files import policy_of
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.sizing.architecture.model import shape_to_json
from plimsoll.sizing.speed.constants import CALIBRATION
from plimsoll.sizing.trust import TIME_ERRORS, Evidence, TimeError
from plimsoll.vllm.flags import split_args, without_flags
from plimsoll.workload.request import ModelInput

REPLICAS = 20
TOO_TIGHT, REACHABLE = 0.95, 1.10
_HAVE_FIELDS = ("tensor-parallel-size", "pipeline-parallel-size", "nnodes", "max-model-len", "kv-cache-dtype")


def spec_of(run: MeasuredRun, target_seconds: float, percentile: int) -> Object:
    """What a user would write to run 20 of these."""
    replica, (lengths,), load = run.case.replica, run.case.mix, run.case.load
    assert load
    unwanted = [*_HAVE_FIELDS, *["data-parallel-size"] * (replica.data_parallel == 1)]
    request = {
        "inputTokens": lengths.input_tokens,
        "outputTokens": lengths.output_tokens,
        "sharedPrefixPercent": round(100 * lengths.shared_prefix),
    }
    amount = REPLICAS * load.amount
    traffic = {"concurrency": round(amount)} if load.kind == "concurrency" else {"requestsPerSecond": amount}
    return {
        "model": {"id": "measured/model", "maxContext": lengths.input_tokens + lengths.output_tokens},
        "precision": {"kvCache": "fp8" if replica.kv_dtype == "fp8" else "native"},
        "engine": {
            "image": "vllm/vllm-openai:v" + ".".join(map(str, replica.engine.version)),
            "args": without_flags(split_args(run.row.text("engine_args")), unwanted),
        },
        "placement": {
            "tensorParallel": replica.tensor_parallel,
            "pipelineParallel": replica.pipeline_parallel,
        },
        "traffic": traffic | {"requests": [request]},
        "slo": {"latency": f"{round(target_seconds * 1000)}ms", "percentile": percentile},
    }


def plan(run: MeasuredRun, spec: Object) -> Plan | None:
    """What `plimsoll plan` would answer, on an unlimited pool of the run's GPU."""
    replica = run.case.replica
    view = ClusterView([unlimited_pool(replica.gpu.name)], Ledger())
    resource = Resource.from_object({"metadata": {"name": "run"}, "spec": spec}, "default")
    model = ModelInput(shape_to_json(replica.model), "ConfigMap", "measured")
    snapshot = Snapshot(resource, view, policy_of(None), model=model)
    return plan_fleet([snapshot], view).outcomes[resource.key].plan


class Trial(NamedTuple):
    """What was planned for one run."""

    promised: bool  # the target under the measured latency, with no more replicas than were measured
    warned: bool  # and yet said that it may not hold
    replicas: int | None  # for the target over it, if the estimate meets that


def trial(run: MeasuredRun, percentile: int) -> Trial:
    """A plan is taken to promise its target if its central estimate meets it, whatever it warns of."""

    def meeting(factor: float) -> Plan | None:
        target_seconds = factor * run.measured["latency"]
        found = plan(run, spec_of(run, target_seconds, percentile))
        meets = found and found.predicted and found.predicted.latency_ms <= target_seconds * 1000
        return found if meets else None

    tight, reachable = meeting(TOO_TIGHT), meeting(REACHABLE)
    promised = bool(tight and tight.replicas <= REPLICAS)
    return Trial(promised, promised and not tight.predicted.holds, reachable and reachable.replicas)


def use(constants: dict[str, float], errors: dict[Evidence, TimeError]) -> None:
    """The planner takes neither as an argument, so the shipped ones are overwritten."""
    for name, value in constants.items():
        object.__setattr__(CALIBRATION, name, value)
    TIME_ERRORS.update(errors)
    empty_caches()


def report(title: str, trials: Sequence[Trial]) -> None:
    """One line of the table."""
    promised = statistics.fmean(each.promised for each in trials)
    silently = statistics.fmean(each.promised and not each.warned for each in trials)
    ratios = [each.replicas / REPLICAS for each in trials if each.replicas]
    planned, median = len(ratios) / len(trials), statistics.median(ratios or [0])
    print(
        f"{title:<14}{len(trials):6}{promised:10.1%}{silently:12.1%}{planned:9.1%}{median:10.2f}", flush=True
    )


def main() -> None:
    """Each lab, then all."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--left-out", type=Path)
    parser.add_argument("--percentile", type=int, default=50)
    parser.add_argument("--no-margin", action="store_true", help="plan for the central estimate, to compare")
    args = parser.parse_args()
    runs, everything = load_runs(*args.files), []
    found = residuals(runs, args.left_out) if args.left_out else []
    timed = [each for each in runs if "latency" in each.measured]
    print(f"{'':<20}{'5% under the measured':>22}{'10% over it':>19}")
    print(f"{'':<14}{'runs':>6}{'promised':>10}{'unwarned':>12}{'planned':>9}{'replicas':>10}")
    for lab in sorted({each.lab for each in timed}):
        if args.left_out:
            others = [each for each in found if each.run.lab != lab]
            constants = json.loads(args.left_out.read_text())["constants"][lab]
            use(constants, time_errors(others))
        if args.no_margin:
            use({}, dict.fromkeys(Evidence, TimeError(0.0, 0.0, 1.0, 1.0)))
        trials = [trial(each, args.percentile) for each in timed if each.lab == lab]
        report(lab, trials)
        everything += trials
    report("all", everything)


if __name__ == "__main__":
    main()
