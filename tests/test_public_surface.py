"""A name that users depend on goes only on purpose.

`python -m tests.test_public_surface` adds today's names to the list.
"""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from typer.testing import CliRunner

from plimsoll.api.crds import custom_resource_definitions
from plimsoll.audit.model import Audit
from plimsoll.bench.result import Result
from plimsoll.cli.main import app
from plimsoll.estimate.cases import ANSWER_COLUMNS
from plimsoll.explanation.model import Explanations
from plimsoll.status.model import FleetStatus
from plimsoll.telemetry.exporter import FleetMetrics, OperatorMetrics
from tests.bench.stored_runs import result, stage
from tests.manifests import LARGE, infd, pool

REPOSITORY = Path(__file__).parents[1]
PROMISED = Path(__file__).with_name("public_surface.txt")
CHART, CHAT = REPOSITORY / "charts" / "plimsoll", str(REPOSITORY / "examples" / "chat.yaml")


def fields(schema, path=""):
    """The paths in a JSON Schema."""
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}{name}"
        yield from fields(inner.get("items", inner), f"{path}{name}.")


def keys(value, path=""):
    """The paths in some JSON. Those of a plan and of advice are among the resource's."""
    for item in value if isinstance(value, list) else [value]:
        for name, inner in item.items() if isinstance(item, dict) else ():
            yield f"{path}{name}"
            yield from () if name in ("plan", "alternatives", "advice") else keys(inner, f"{path}{name}.")


def printed(*arguments, stdin=None):
    return json.loads(CliRunner().invoke(app, [*arguments, "-ojson"], stdin, catch_exceptions=False).stdout)


def compared():
    """The runs start differently and state all that they can, so that every figure and field is there."""
    known = {"tensorParallel": 1, "driverVersion": "580", "replicas": 2, "notes": ["a note"]}
    runs = {"a": result(pricePerHour=2), "b": result(stage(fromIdle=True), pricePerHour=2)}
    with TemporaryDirectory() as folder:
        for name, run in runs.items():
            Path(folder, name).write_text(json.dumps(run | {"environment": run["environment"] | known}))
        return printed("compare", f"{folder}/a", f"{folder}/b", "--max-regression=5")


def planned():
    """One with a change and a limit, one that outgrows its pool, and one with a problem."""
    yield printed("plan", "-f", CHAT, "--base", CHAT, "--max-monthly-cost=1M")
    capped = infd("chat", traffic={"requestsPerSecond": 20}, scaling={"maxReplicas": 2})
    full = [pool("h100", reservedNodes=1, maxNodes=1), capped]
    yield printed("plan", "-f", "-", "--traffic-factor=20", stdin=json.dumps(full))
    yield printed("plan", "-f", "-", stdin=json.dumps(infd("big", LARGE, tp=1)))


def estimated():
    """Each kind of load has a key of its own."""
    for load in ("--rate=1", "--concurrency=1"):
        yield printed("estimate", "Qwen/Qwen3-8B", "--gpu=h100", load, "--ttft=1s")


def surface():
    """Each holder, and its names."""
    for name, command in typer.main.get_command(app).commands.items():
        options = (each for param in command.params for each in (*param.opts, *param.secondary_opts))
        yield f"command {name}", [name, *(each for each in options if each.startswith("-"))]
    for crd in custom_resource_definitions():
        yield crd["spec"]["names"]["kind"], fields(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
    for command, model in (
        ("explain", Explanations),
        ("status", FleetStatus),
        ("bench", Result),
        ("audit", Audit),
    ):
        schema = model.model_json_schema(mode="serialization")
        for name, part in {model.__name__: schema, **schema["$defs"]}.items():
            yield f"{command} JSON {name}", part.get("properties", ())
    yield "plan JSON", keys(list(planned()))
    yield "estimate JSON", keys(list(estimated()))
    yield "estimate CSV", ANSWER_COLUMNS
    yield "traffic JSON", keys(printed("traffic", "-", stdin="time_s,in,out\n0,9,9\n5,9,9\n"))
    yield "models JSON", keys(printed("models", "qwen3-32b"))
    yield "compare JSON", keys(compared())
    yield "chart", fields(json.loads((CHART / "values.schema.json").read_text()))
    yield "alert", re.findall(r"alert: (\w+)", (CHART / "files" / "alerts.yaml").read_text())
    metrics = FleetMetrics()
    OperatorMetrics(metrics.registry)
    yield "metric", (each.name for each in metrics.registry.collect() if each.name.startswith("plimsoll_"))


def today():
    return {f"{holder}: {name}" for holder, names in surface() for name in names}


def test_no_name_is_lost_and_every_new_one_is_listed():
    promised, found = set(PROMISED.read_text().splitlines()), today()
    assert promised - found == set(), "keep these working, or put the upgrade step in CHANGELOG.md"
    assert found - promised == set(), "once their names are right, run: python -m tests.test_public_surface"


def test_every_command_that_prints_json_has_its_keys_listed():
    holders = {line.partition(" JSON")[0] for line in PROMISED.read_text().splitlines() if " JSON" in line}
    printing = {
        name
        for name, command in typer.main.get_command(app).commands.items()
        if "'json'" in str(command.callback.__annotations__.get("output"))
    }
    assert printing == holders | {"report"}  # which prints a result of `bench`


if __name__ == "__main__":
    known = PROMISED.read_text().splitlines() if PROMISED.exists() else []
    PROMISED.write_text("".join(f"{line}\n" for line in sorted({*known, *today()})))
