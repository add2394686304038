"""`plimsoll estimate --cases`: a table of what-ifs, each a start-up and perhaps a benchmark run."""

import csv
import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import cast, get_args

from plimsoll.errors import PlimsollError
from plimsoll.estimate.csv_table import MOST_TABLE_BYTES, Row, as_cell, read_table
from plimsoll.manifests.textfiles import read_text
from plimsoll.messages.rejections import rejection_words
from plimsoll.models.sources import shape_from_file
from plimsoll.sizing.architecture.model import ModelShape, with_weight_dtype
from plimsoll.sizing.hardware.gpus import GIB, find_gpu
from plimsoll.sizing.legality import why_illegal
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.replica import DEFAULT_VLLM_VERSION, KVDtype, Replica
from plimsoll.sizing.speed.serving import Prediction, predict
from plimsoll.sizing.traffic import Load, Mix, RequestClass
from plimsoll.sizing.trust import extrapolations
from plimsoll.vllm.engine_args import replica_from_flags
from plimsoll.vllm.flags import count_flag, read_flags, split_args
from plimsoll.vllm.releases import parse_version

_MORE_PERCENTILES = (50, 90, 99)
ANSWER_COLUMNS = (
    "pred_outcome",
    "pred_weights_gib",
    "pred_kv_gib",
    "pred_max_concurrency",
    "pred_output_tokens_per_s",
    "pred_ttft_mean_ms",
    "pred_ttft_p95_ms",
    "pred_tpot_mean_ms",
    "pred_tpot_p95_ms",
    "pred_extrapolations",
    "pred_error",
    *(f"pred_{name}_p{each}_ms" for name in ("ttft", "tpot", "e2el") for each in _MORE_PERCENTILES),
)

_NUMBER_COLUMNS = (
    *("tp", "pp", "replicas", "max_model_len", "gpu_memory_utilization"),
    *("input_tokens", "output_tokens", "load", "num_requests", "spread_percent", "shared_prefix_percent"),
)
_OPTIONAL_COLUMNS = (*_NUMBER_COLUMNS, "weight_dtype", "kv_dtype", "vllm_version", "engine_args", "load_kind")
_OTHER_NAMES = {
    **dict.fromkeys(("tensor_parallel", "tensor_parallel_size"), "tp"),
    **dict.fromkeys(("pipeline_parallel", "pipeline_parallel_size"), "pp"),
    **dict.fromkeys(("concurrency", "rate"), "load"),
    **dict.fromkeys(("shared_prefix", "prefix_percent"), "shared_prefix_percent"),
    "max_context": "max_model_len",
    "kv_cache_dtype": "kv_dtype",
    "quantization": "weight_dtype",
}

# Where a row does not say, it is the usual benchmark: `vllm bench serve` holds lengths nearly fixed, with
# ten requests for each client or with random arrivals, and an even rate replays lengths that vary.
_USUAL_SPREAD_PERCENT = {"concurrency": 3.0, "rate": 40.0, "poisson": 3.0}
_USUAL_ROUNDS = 10


@dataclass(frozen=True, slots=True)
class Case:
    """A row, understood. The load and the requests are one replica's share."""

    replica: Replica
    replicas: int = 1
    mix: Mix = ()
    load: Load | None = None
    requests: float | None = None
    evenly_spaced: bool = False

    def predict(self, percentile: float = 95) -> Prediction:
        """One replica's figures for the run. The case must have a load."""
        assert self.load
        return predict(
            self.replica,
            self.mix,
            self.load,
            percentile=percentile,
            evenly_spaced=self.evenly_spaced,
            requests=self.requests,
        )


def answer_cases(path: str) -> None:
    """Write the table at `path` to standard output with the answer columns added."""
    columns, rows = read_cases(path)
    folder = Path() if path == "-" else Path(path).parent
    kept = [column for column in columns if column not in ANSWER_COLUMNS]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # cells are echoed, whatever the locale can spell
    for column in kept:
        if (meant := _meant_column(column)) and meant not in columns:
            print(f"The column {as_cell(column)} is not read; did you mean {meant}?", file=sys.stderr)
    if "load" in columns and "load_kind" not in columns:
        print("There is no column load_kind, so load is read as poisson: requests a second.", file=sys.stderr)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(as_cell, [*kept, *ANSWER_COLUMNS]))
    problems = []
    for row in rows:
        try:
            answer = _answer(parse_case(row, folder))
        except PlimsollError as error:
            answer = {"pred_error": str(error)}
        if "pred_error" in answer:
            problems.append(answer["pred_error"])
        cells = [_echoed(row, column) for column in kept] + [answer.get(each, "") for each in ANSWER_COLUMNS]
        writer.writerow(map(as_cell, cells))
    if problems:
        print(
            f"{len(problems)} of {len(rows)} rows have a pred_error; the first: {as_cell(problems[0])}",
            file=sys.stderr,
        )


def _meant_column(column: str) -> str | None:
    """Columns of the user's own pass through, so a misspelt one would silently take its default."""
    return _OTHER_NAMES.get(column) or next(iter(get_close_matches(column, _OPTIONAL_COLUMNS, 1, 0.85)), None)


def _echoed(row: Row, column: str) -> str:
    """The output has decimal points, so that 2,500 from a table of decimal commas stays two and a half."""
    if row.decimal_mark == "," and column in _NUMBER_COLUMNS:
        with suppress(PlimsollError):
            if (number := row.number(column)) is not None:
                return f"{number:.15g}"
    return row.cells.get(column, "").strip()


def read_cases(path: str) -> tuple[list[str], list[Row]]:
    """The columns and rows of a table of cases."""
    return read_table(read_text(path, MOST_TABLE_BYTES), path, ("config", "gpu"))


def parse_case(row: Row, folder: Path) -> Case:
    """The case that `row` describes; its `config` is relative to `folder`."""
    if row.fault:
        raise PlimsollError(row.fault)
    replica = _replica(row, folder)
    with _blaming(row, "engine_args") as args:
        data_parallel = count_flag(read_flags(split_args(args)), "data-parallel-size", 1)
    # The column counts engines.
    replicas = max(1, (row.count("replicas") or data_parallel) // replica.data_parallel)
    kind = row.text("load_kind").lower()
    if "load_kind" not in row.cells and row.text("load"):
        kind = "poisson"
    amount = row.number("load", often_fractional=kind != "concurrency")
    if amount is None:
        if kind:
            raise row.error("load", "it is empty, but load_kind is given")
        return Case(replica, replicas)
    if kind not in _USUAL_SPREAD_PERCENT:
        kinds = "concurrency, rate (evenly spaced) or poisson (at random)"
        raise row.error("load_kind", f"{repr(kind) if kind else 'an empty cell'} is not {kinds}")
    if amount == 0:
        raise row.error("load", "it must be above 0")
    spread = row.number("spread_percent")
    if spread is not None and spread >= 100:
        raise row.error("spread_percent", "it must be below 100")
    shared = row.number("shared_prefix_percent") or 0.0
    if shared > 100:
        raise row.error("shared_prefix_percent", f"{shared:g} is more than the whole prompt: give 0 to 100")
    lengths = RequestClass(
        _tokens(row, "input_tokens"),
        _tokens(row, "output_tokens") if replica.model.task == "generate" else 0,
        spread=(_USUAL_SPREAD_PERCENT[kind] if spread is None else spread) / 100,
        shared_prefix=shared / 100,
    )
    requests = row.number("num_requests") or (amount * _USUAL_ROUNDS if kind == "concurrency" else None)
    return Case(
        _with_room_for(replica, lengths, row),
        replicas,
        (lengths,),
        Load("concurrency" if kind == "concurrency" else "rate", amount / replicas),
        requests and requests / replicas,
        evenly_spaced=kind == "rate",
    )


def _tokens(row: Row, column: str) -> int:
    value = row.number(column)
    if value is None or not 1 <= value < 2**30:
        raise row.error(column, "a row with a load needs a mean length of 1 or more")
    if value < 10 and re.fullmatch(r"\d[.,]\d{3}", row.text(column)):
        raise row.error(column, f"{row.text(column)!r} may be thousands or a fraction: write it like 1024")
    return round(value)


def _with_room_for(replica: Replica, lengths: RequestClass, row: Row) -> Replica:
    """A run that records no context limit had one that held its requests and let it start."""
    tokens = lengths.input_tokens + lengths.output_tokens
    if not row.text("max_model_len") and "max-model-len" not in row.text("engine_args").replace("_", "-"):
        return replace(replica, engine=replace(replica.engine, max_context=tokens))
    if tokens > replica.engine.max_context:
        raise row.error("input_tokens", f"a request of {tokens} tokens is longer than max_model_len")
    return replica


@contextmanager
def _blaming(row: Row, column: str) -> Iterator[str]:
    try:
        yield row.text(column)
    except PlimsollError as error:
        raise row.error(column, str(error)) from None


@lru_cache(maxsize=256)
def _shape(path: Path) -> ModelShape:
    return shape_from_file(path)


def _replica(row: Row, folder: Path) -> Replica:
    with _blaming(row, "config") as config:
        if not config:
            raise PlimsollError("it is empty: give the path of the model's config.json")
        model = _shape(folder / config.replace("\\", "/"))
    with _blaming(row, "gpu") as name:
        gpu = find_gpu(name)
    with _blaming(row, "vllm_version") as written:
        version = parse_version(written) if written else DEFAULT_VLLM_VERSION
    with _blaming(row, "weight_dtype") as dtype:
        model = with_weight_dtype(model, dtype.lower()) if dtype else model
    with _blaming(row, "engine_args") as args:
        replica = replica_from_flags(model, gpu, read_flags(split_args(args)), version)
    kv_dtype = row.text("kv_dtype").lower().replace("fp16", "bf16").replace("auto", "") or replica.kv_dtype
    if kv_dtype not in get_args(KVDtype):
        raise row.error("kv_dtype", f"{kv_dtype!r} is not one of {', '.join(get_args(KVDtype))}")
    utilization = row.number("gpu_memory_utilization")
    if utilization is not None and not 0 < utilization <= 1:
        raise row.error("gpu_memory_utilization", f"{utilization:g} is not a fraction like 0.9")
    engine = replace(
        replica.engine,
        max_context=row.count("max_model_len") or replica.engine.max_context,
        gpu_memory_utilization=utilization or replica.engine.gpu_memory_utilization,
    )
    return replace(
        replica,
        engine=engine,
        tensor_parallel=row.count("tp") or replica.tensor_parallel,
        pipeline_parallel=row.count("pp") or replica.pipeline_parallel,
        kv_dtype=cast(KVDtype, kv_dtype),
    )


def _answer(case: Case) -> dict[str, str]:
    memory = estimate_memory(case.replica)
    answer = {"pred_outcome": memory.outcome, "pred_extrapolations": "; ".join(memory.extrapolations)}
    if memory.outcome != "invalid_tp":
        answer["pred_weights_gib"] = f"{memory.weights_bytes / GIB:.3f}"
        answer["pred_kv_gib"] = f"{max(0, memory.kv_cache_bytes) / GIB:.3f}"
        answer["pred_max_concurrency"] = f"{memory.max_concurrency:.3f}"
    if case.load is None:
        return answer
    if memory.weights_bytes > memory.budget_bytes:
        return answer | {"pred_error": "it has no speed, because its weights do not fit: raise tp or pp"}
    doubts = [*memory.extrapolations, *extrapolations(case.replica, case.mix)]
    if memory.outcome != "started":
        illegal = why_illegal(case.replica)
        reason = rejection_words(illegal) if illegal else "too little memory is left for the KV cache"
        doubts.insert(0, f"the speeds hold only if it starts, and {reason}")
    speed = case.predict()
    figures = {
        "pred_output_tokens_per_s": speed.output_tokens_per_second * case.replicas,
        "pred_ttft_mean_ms": speed.ttft_mean_seconds * 1000,
        "pred_ttft_p95_ms": speed.ttft_seconds * 1000,
        "pred_tpot_mean_ms": speed.tpot_mean_seconds * 1000,
        "pred_tpot_p95_ms": speed.tpot_seconds * 1000,
    }
    for percentile in _MORE_PERCENTILES:
        tail = case.predict(percentile)
        times = {"ttft": tail.ttft_seconds, "tpot": tail.tpot_seconds, "e2el": tail.latency_seconds}
        figures |= {f"pred_{name}_p{percentile}_ms": seconds * 1000 for name, seconds in times.items()}
    answer["pred_extrapolations"] = "; ".join(doubts)
    return answer | {column: f"{value:.3f}" for column, value in figures.items()}
