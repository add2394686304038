"""Fuzzes one of our parsers. Anything but an answer or our own error, within 5 s, is a finding.

    pip install atheris
    python -m tools.fuzz TARGET -max_total_time=300

It is not part of CI. Keep each finding as a test.
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["plimsoll"]):
    from plimsoll.api.cron import checked_cron
    from plimsoll.bench.compare import compare_runs
    from plimsoll.bench.stored import read_run
    from plimsoll.bench.stream import Stream, StreamError
    from plimsoll.errors import PlimsollError
    from plimsoll.estimate.csv_table import read_table
    from plimsoll.importing.convert import import_objects
    from plimsoll.manifests.inventory import take_inventory
    from plimsoll.manifests.reading import read_manifests
    from plimsoll.models.sources import ModelQuery, resolve_locally
    from plimsoll.reports.compare import compare_report
    from plimsoll.request_logs.reading import Hints, read_logs
    from plimsoll.telemetry.exposition import Reader
    from plimsoll.vllm.flags import read_flags, split_args

from tests.bench.stored_runs import result, stage, vllm_result
from tests.cli.test_manifests import RICH
from tests.importing.spellings import shell
from tests.sizing.model_configs import LLAMA_8B

SCRATCH = tempfile.TemporaryDirectory()
FILE = Path(SCRATCH.name, "input")
READER = Reader(["a", "ab"])


def text(data):
    return data.decode(errors="replace")


def manifests(data):
    FILE.write_bytes(data)
    take_inventory(read_manifests([str(FILE)]), "default")


def imports(data):
    FILE.write_bytes(data)
    import_objects([each.body for each in read_manifests([str(FILE)])])


def scripts(data):
    import_objects([shell(text(data))])


def logs(data):
    FILE.write_bytes(data)
    read_logs([str(FILE)], Hints())


def results(data):
    run = read_run(text(data), "a")
    compare_report(compare_runs(run, run, 5))


def configs(data):
    resolve_locally(ModelQuery("a/b", config_json=text(data)))


def lines(data):
    """The small parsers, each given the same bytes."""
    with suppress(PlimsollError):
        READER.read(text(data))
    with suppress(StreamError):
        Stream().feed(data, 0)
    with suppress(PlimsollError, ValueError):
        checked_cron(text(data))
    with suppress(PlimsollError):
        read_flags(split_args(text(data)))
    for row in read_table(text(data), "a", ["gpu"])[1]:
        row.count("n")


QUANTIZED = {
    "quantization_config": {"quant_method": "gptq", "dynamic": {"-:.*mlp": {}}, "ignore": ["*.o_proj"]}
}
SEEDS = {
    manifests: [RICH, '{"kind": "List", "items": [{"kind": "Pod", "a": 1, "a": "\\ud83d\\ude00"}]}'],
    imports: [Path("examples/migrating/hand-written.yaml").read_text()],
    scripts: [
        'A=(--seed 1); export B="${C:-$(id)}"\ncat <<E\nx\nE\nif x; then y; fi; vllm serve a/b "${A[@]}" $B'
    ],
    logs: [
        "time;input_tokens;output_tokens\n2026-01-31T12:00:00Z;1.024;5\n31/01/2026 12:00:01;7;5\n",
        '{"created": 1700000000, "usage": {"prompt_tokens": 9, "completion_tokens": 1}, "hash_ids": [1]}\n'
        * 2,
        '[{"requests": [{"t": 1.5, "in": 9, "out": 1}]}]',
        "time_s,rps,input_tokens_mean\n0,1,5\n60,2.5,5\n",
    ],
    results: [json.dumps(result(stage(), stage(concurrency=4))), json.dumps(vllm_result())],
    configs: [json.dumps(LLAMA_8B | QUANTIZED | {"num_hidden_layers": 2})],
    lines: [
        'ab{x="\\n"} 1e3 5\n',
        "gpu;n\na;1.024,5\n",
        "0 8 * * 1-5",
        "-tp=2 --a.b '{}'",
        'data: {"choices": [{}]}\n\n',
    ],
}


def main():
    target = {each.__name__: each for each in SEEDS}[sys.argv[1]]
    (corpus := Path(SCRATCH.name, "corpus")).mkdir()
    for at, seed in enumerate(SEEDS[target]):
        (corpus / str(at)).write_text(seed)

    def attempt(data):
        with suppress(PlimsollError):
            target(data)

    atheris.Setup([sys.argv[0], str(corpus), "-timeout=5", *sys.argv[2:]], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
