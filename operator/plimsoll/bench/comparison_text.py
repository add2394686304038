"""A comparison in words, for the terminal and the HTML page alike. No I/O."""

from plimsoll.bench.compare import Comparison, Figure
from plimsoll.bench.differences import mix_words
from plimsoll.bench.stored import Run
from plimsoll.messages.figures import figure_words


def run_words(run: Run) -> str:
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


def verdict_facts(comparison: Comparison) -> list[tuple[str, str]]:
    """The warnings, then the verdict, as labelled lines."""
    limit = comparison.max_regression_percent
    facts = [("Warning", each) for each in dict.fromkeys(comparison.warnings)]
    if comparison.verdict == "passed":
        facts.append(("Passed", f"B is no more than {limit:g}% worse than A"))
    elif comparison.verdict:
        lead = f"past the limit of {limit:g}%" if comparison.verdict == "regressed" else "not comparable"
        facts += [("Problem", f"{lead}: {each}") for each in comparison.reasons]
    return facts


def figure_cells(figure: Figure) -> tuple[str, str, str, str]:
    """Its label, A, B and the change."""
    change = "" if figure.change_percent is None else f"{figure.change_percent:+.1f}%"
    return figure.label, figure_words(figure.a), figure_words(figure.b), change
