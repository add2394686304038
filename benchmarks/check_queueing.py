"""Compare the analytic queueing with long step-by-step simulations of Poisson arrivals, up to capacity.

python -m benchmarks.check_queueing
"""

from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import SLO, Load
from tests.sizing.batching_simulation import Simulation
from tests.sizing.test_queueing import CASES

SHARES = (0.5, 0.85, 1.0)
REQUESTS = 10_000
FIGURES = ("ttft", "tpot", "latency")


def main() -> None:
    """Print the model's error for each case and share of its capacity without an SLO."""
    print(f"{'error of mean, P95':<24}" + "".join(f"{figure:>14}" for figure in FIGURES))
    for share in SHARES:
        for name, (replica, mix) in CASES.items():
            load = Load("rate", share * capacity(replica, mix, SLO(), "rate").load)
            predicted, simulated = predict(replica, mix, load), Simulation(replica, mix).run(load, REQUESTS)
            line = f"{share:4.0%} {name:<19}"
            for figure in FIGURES:
                mean = getattr(predicted, f"{figure}_mean_seconds") / simulated.mean(figure)
                tail = getattr(predicted, f"{figure}_seconds") / simulated.percentile(figure, 95)
                line += f"{mean - 1:+8.0%}{tail - 1:+6.0%}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
