"""Plot what the shipped constants predict against what was measured.

python benchmarks/plot_accuracy.py SERVING.csv [MORE.csv ...] docs/accuracy.png
"""

import argparse
import statistics
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from measured_runs import MeasuredRun, load_runs, predicted

from plimsoll.sizing.speed.constants import CALIBRATION

PANELS = {
    "latency": "End-to-end latency, s",
    "throughput": "Output tokens/s",
    "tpot": "Mean TPOT, s",
    "ttft": "Mean TTFT, s",
}
MARKERS = "osD^vPX<>*"
BAND = 0.2


def draw(axes: Axes, runs: list[MeasuredRun], figure: str) -> None:
    """One figure on logarithmic axes, a marker for each lab."""
    pairs = []
    for index, lab in enumerate(dict.fromkeys(each.lab for each in runs)):
        measured = [each for each in runs if each.lab == lab and figure in each.measured]
        points = [(each.measured[figure], predicted(each.case, CALIBRATION)[figure]) for each in measured]
        style = {"marker": MARKERS[index % len(MARKERS)], "color": f"C{index}", "s": 12, "linewidths": 0}
        axes.scatter([x for x, _ in points], [y for _, y in points], label=lab, alpha=0.6, **style)
        pairs += points
    ends = [0.7 * min(map(min, pairs)), 1.4 * max(map(max, pairs))]
    below, above = ([end * (1 + side * BAND) for end in ends] for side in (-1, 1))
    axes.fill_between(ends, below, above, color="0.87", zorder=0, label=f"within {BAND:.0%}")
    median = statistics.median(abs(y / x - 1) for x, y in pairs)
    axes.set_title(f"{PANELS[figure]}: {len(pairs)} runs, median error {median:.1%}", fontsize=10)
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, xlabel="measured", ylabel="predicted")


def main() -> None:
    """Draw the four panels."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("image", type=Path)
    args = parser.parse_args()
    runs = load_runs(*args.files)
    canvas, grid = plt.subplots(2, 2, figsize=(10, 9), layout="constrained")
    for axes, figure in zip(grid.flat, PANELS, strict=True):
        draw(axes, runs, figure)
    grid[0, 0].legend(fontsize=9, markerscale=1.6, frameon=False)
    canvas.savefig(args.image, dpi=90)


if __name__ == "__main__":
    main()
