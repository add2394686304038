"""A result in the terminal."""

from pathlib import Path

from plimsoll.bench.identity import Attribution, describe
from plimsoll.bench.result import read_result
from plimsoll.reports.bench import bench_report
from plimsoll.reports.formats.output import print_report


def test_unverified_hardware_is_said_once_with_its_cause(capsys):
    stored = read_result((Path(__file__).parent / "result-format-1.json").read_text())
    unseen = describe(Attribution(doubt="no DCGM metrics"), 1, {}, None, None)
    print_report(bench_report(stored.model_copy(update={"environment": unseen})))
    printed = capsys.readouterr().out
    assert (printed.count("unverified"), "no DCGM metrics" in printed) == (1, True)
