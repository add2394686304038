"""The page of one benchmark run. It carries the result, so the run is not lost to its format."""

import json
from xml.etree.ElementTree import Element

from plimsoll.bench.files import RESULT_ID
from plimsoll.bench.result import Result
from plimsoll.bench.result_text import (
    TEXT_COLUMNS,
    finding_facts,
    latency_rows,
    setting_facts,
    throughput_rows,
)
from plimsoll.bench.stored import run_of
from plimsoll.reports.html.curves import curves
from plimsoll.reports.html.markup import facts, page, section, table, tag


def bench_page(result: Result) -> str:
    """The setting, what the stages prove, their curves, and their figures."""
    findings = facts(finding_facts(result))
    # vLLM does not state its time zone.
    started = (
        f" of {result.started_at:%Y-%m-%d %H:%M{'' if result.tool else ' %Z'}}" if result.started_at else ""
    )
    return page(
        result.model,
        "bench",
        tag("h1", result.model, " ", tag("small", f"Benchmark{started}")),
        facts(setting_facts(result)),
        None if findings is None else section("Findings", findings),
        curves({"": run_of(result, "")}),
        _stages(result) if result.stages else None,
        tag(
            "details",
            tag("summary", "The result as JSON. plimsoll report, compare and profile read it from this page"),
            tag("pre", json.dumps(result.to_object(), indent=2), id=RESULT_ID),
        ),
    )


def _stages(result: Result) -> Element:
    tones = [None if stage.succeeded else "bad" for stage in result.stages]
    is_timed = any(stage.ttft_ms or stage.tpot_ms for stage in result.stages)
    tables = (
        table(
            rows,
            [column for column, heading in enumerate(rows[0]) if heading in TEXT_COLUMNS],
            tones,
            stacks=True,
        )
        for rows in (throughput_rows(result), *[latency_rows(result)] * is_timed)
    )
    return section("Stages", tables)
