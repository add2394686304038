import re
from pathlib import Path

import pytest

from plimsoll.api.crds import custom_resource_definitions
from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.pool import GPUPoolSpec
from plimsoll.api.profile import PerformanceProfileSpec
from plimsoll.api.units import parse_count, parse_duration_seconds, parse_quantity
from plimsoll.api.validation import SpecError, parse_spec
from tests.api.specs import BAD, GOOD
from tests.workload.rendering import spec_of
from tools.generate_crds import generated_files

MODELS = {
    "InferenceDeployment": InferenceDeploymentSpec,
    "GPUPool": GPUPoolSpec,
    "PerformanceProfile": PerformanceProfileSpec,
}


@pytest.mark.parametrize(("kind", "spec"), GOOD)
def test_a_good_spec_survives_being_stored(kind, spec):
    parsed = parse_spec(MODELS[kind], spec)
    assert parse_spec(MODELS[kind], parsed.to_object()) == parsed


@pytest.mark.parametrize(("case", "field"), BAD)
def test_a_bad_spec_names_its_field(case, field):
    with pytest.raises(SpecError) as caught:
        parse_spec(MODELS[case[0]], case[1])
    assert field in caught.value.path


@pytest.mark.parametrize(
    ("fields", "fix"),
    [
        ({"trafic": {}}, "did you mean traffic?"),
        ({"maxContext": 1}, "did you mean spec.model.maxContext?"),
        ({"slo": {"ttft": 500}}, "give a time its unit"),
    ],
)
def test_messages_suggest_the_fix(fields, fix):
    with pytest.raises(SpecError, match=re.escape(fix)):
        spec_of(**fields)


def test_units():
    assert [parse_count(each) for each in ("32K", "32k", "1.5B", "0.5Ki", 7)] == [
        32_768,
        32_000,
        1.5e9,
        512,
        7,
    ]
    assert [parse_duration_seconds(each) for each in ("500ms", "1m30s")] == [0.5, 90]
    assert [parse_quantity(each) for each in ("500m", "1Gi", "1e3", 2)] == [0.5, 2**30, 1000, 2]


def test_generated_files_are_not_stale():
    repository, files = Path(__file__).parents[2], generated_files()
    for path, text in files.items():
        assert (repository / path).read_text() == text, f"{path} is stale: run `make crds`"
    assert {f"crds/{file.name}" for file in (repository / "crds").glob("*.yaml")} <= files.keys()


def undescribed(schema, path):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        if not field.get("description"):
            yield f"{path}.{name}"
        yield from undescribed(field, f"{path}.{name}")


@pytest.mark.parametrize(
    "definition", custom_resource_definitions(), ids=lambda each: each["metadata"]["name"]
)
def test_every_field_has_a_description(definition):
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert list(undescribed(schema, "")) == [
        ".apiVersion",
        ".kind",
        ".metadata",
    ]  # Kubernetes describes these
