"""What must not change between releases. `python -m tests.workload.test_golden` rewrites the golden pods."""

import json

import pytest
import yaml

from plimsoll.api.record import AdapterRoom, PlanRecord, RecordedSlice
from plimsoll.manifests.kubectl_yaml import as_yaml
from plimsoll.sizing.architecture.model import shape_from_json
from tests.workload.rendering import FOLDER, RECORD, in_container, official, render

GOLDEN = FOLDER / "golden_pods.yaml"
CASES = {
    "plain": {},
    "across nodes": {"record": {"tensor_parallel": 8, "pipeline_parallel": 2, "nodes": 2}},
    "on a slice": {
        "record": {
            "tensor_parallel": 1,
            "slice": RecordedSlice(profile="3g.40gb", resource="nvidia.com/mig-3g.40gb"),
        }
    },
    "customised": {
        "record": {"weights": "fp8", "kv_cache": "fp8", "tensor_parallel": 1, "image": official("0.10.0")},
        "model": {
            "tokenFrom": {"name": "hf"},
            "cache": {"claimName": "cache"},
            "source": {"volume": {"persistentVolumeClaim": {"claimName": "models"}}, "path": "llama"},
        },
        "engine": {"args": ["--enable-lora"], "env": [{"name": "A", "value": "b"}]},
        "podTemplate": in_container(resources={"limits": {"memory": "8Gi"}}),
    },
    "from a bucket": {"model": {"source": {"uri": "s3://models/llama"}}},
    "with an API key": {"endpoint": {"apiKeyFrom": {"name": "keys", "key": "chat"}}},
}
CASES |= {
    f"{name}, version 2": case | {"record": case.get("record", {}) | {"pod_version": 2}}
    for name, case in CASES.items()
}
CASES["by a claim"] = {"pool": {"gpuAllocation": "DRA"}, "record": {"pod_version": 2}}
ROOM = AdapterRoom(slots=4, rank=16, adapter_bytes=2**27, volumes=[{"nfs": {"server": "a", "path": "/b"}}])
CASES["with adapters"] = {"record": {"pod_version": 2, "adapters": ROOM}}


@pytest.mark.parametrize("case", CASES)
def test_a_recorded_plan_renders_the_same_pod(case):
    assert render(**CASES[case]) == yaml.safe_load(GOLDEN.read_text())[case], (
        "The rendered pod changed. Released, this RESTARTS EVERY USER'S MODELS at an upgrade. "
        "Keep the old pod for existing records; if the restart is meant, rewrite the golden pods."
    )


def test_the_first_record_format_still_opens():
    # Running clusters hold records like this one. Never edit the file to make this pass.
    text = (FOLDER / "stored_record.json").read_text()
    record = PlanRecord.from_annotation(text)
    assert json.loads(text).items() <= json.loads(record.to_annotation()).items()
    assert (record.tensor_parallel, record.max_context, record.failures[0].cause) == (2, 8192, "OutOfMemory")
    assert shape_from_json(record.model_shape).checkpoint_bytes == 16_060_522_496


def test_a_later_releases_fields_are_passed_over():
    assert PlanRecord.from_annotation(json.dumps(RECORD.to_object() | {"new": 1})) == RECORD


@pytest.mark.parametrize("text", [None, "", "{", "[]", '{"sequence": 1}'])
def test_a_spoilt_record_reads_as_none(text):
    assert PlanRecord.from_annotation(text) is None


if __name__ == "__main__":
    GOLDEN.write_text(as_yaml({name: render(**case) for name, case in CASES.items()}))
