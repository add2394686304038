"""The report of `plimsoll compare`."""

from typing import Any

from plimsoll.bench.compare import Comparison, Figure
from plimsoll.bench.differences import mix_words
from plimsoll.bench.stored import Run
from plimsoll.messages.figures import figure_words
from plimsoll.reports.curves import curves
from plimsoll.reports.model import Block, Column, Fact, Facts, Report, Row, Section, Table, problem, warning

_COLUMNS = (
    Column("", least_width=30),
    *(Column(title, "figure", least_width=9) for title in ("A", "B", "change")),
    Column("", "remark"),
)


def compare_report(comparison: Comparison) -> Report:
    """The runs, their curves and figures, the warnings, and the verdict."""
    runs, limit = {"A": comparison.a, "B": comparison.b}, comparison.max_regression_percent
    blocks: list[Block] = [
        Facts([Fact(name, _run_words(run)) for name, run in runs.items()], label_width=3),
        curves(runs),
    ]
    figures = [
        Section(section.title, [Table(_COLUMNS, [_row(each, limit) for each in section.figures])])
        for section in comparison.sections
    ]
    if figures:
        blocks.append(Section("Figures", figures, untitled_in_text=True))
    title = f"{comparison.b.name} against {comparison.a.name}"
    return Report(
        "compare",
        title,
        blocks,
        _payload(comparison),
        subtitle="Two benchmark runs",
        findings=_findings(comparison),
    )


def _run_words(run: Run) -> str:
    """The file, and what it measured on what."""
    seen = run.environment
    parts = [
        run.model,
        seen.gpu and f"{seen.gpus} × " * bool(seen.gpus) + seen.gpu,
        seen.tensor_parallel and f"TP{seen.tensor_parallel}",
        seen.vllm_version and f"vLLM {seen.vllm_version}",
        seen.driver_version and f"driver {seen.driver_version}",
        seen.kv_cache and f"{seen.kv_cache} KV cache",
        mix_words(run.mix),
        run.round_trip_ms is not None and f"round trip {run.round_trip_ms:.1f} ms",
        run.started_at and run.started_at.strftime("%Y-%m-%d %H:%M"),
    ]
    return f"{run.name}: {', '.join(str(part) for part in parts if part)}"


def _row(figure: Figure, limit: float | None) -> Row:
    is_past = limit is not None and figure.regressed(limit)
    change = "" if figure.change_percent is None else f"{figure.change_percent:+.1f}%"
    cells = [figure.label, figure_words(figure.a), figure_words(figure.b), change, "regressed" * is_past]
    return Row(cells, "bad" if is_past else None)


def _findings(comparison: Comparison) -> list[Fact]:
    limit = comparison.max_regression_percent
    facts = [warning(each) for each in dict.fromkeys(comparison.warnings)]
    if comparison.verdict == "passed":
        facts.append(Fact("Passed", f"B is no more than {limit:g}% worse than A", "good"))
    elif comparison.verdict:
        lead = f"past the limit of {limit:g}%" if comparison.verdict == "regressed" else "not comparable"
        facts += [problem(f"{lead}: {each}") for each in comparison.reasons]
    return facts


def _payload(comparison: Comparison) -> dict[str, Any]:
    """A figure that a run lacks is null."""
    limit = comparison.max_regression_percent
    return {
        "a": _run_json(comparison.a),
        "b": _run_json(comparison.b),
        "sections": [
            {"title": section.title, "figures": {each.name: _json(each, limit) for each in section.figures}}
            for section in comparison.sections
        ],
        "warnings": list(comparison.warnings),
        "maxRegressionPercent": limit,
        "verdict": comparison.verdict,
        "reasons": list(comparison.reasons),
    }


def _run_json(run: Run) -> dict[str, Any]:
    return {
        "file": run.name,
        "tool": run.tool,
        "model": run.model,
        "startedAt": run.started_at and run.started_at.isoformat(),
        "roundTripMs": run.round_trip_ms,
        "environment": run.environment.to_object(),
    }


def _json(figure: Figure, limit: float | None) -> dict[str, Any]:
    numbers = {"a": figure.a, "b": figure.b, "changePercent": figure.change_percent}
    return {
        **{name: None if value is None else round(value, 4) for name, value in numbers.items()},
        "gated": figure.gated,
        "regressed": limit is not None and figure.regressed(limit),
    }
