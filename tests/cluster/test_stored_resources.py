"""What users stored with an earlier release opens whole in this one."""

import pytest
import yaml

from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.pool import GPUPoolSpec
from plimsoll.api.pool_status import GPUPoolStatus
from plimsoll.api.profile import PerformanceProfileSpec
from plimsoll.api.status import InferenceDeploymentStatus
from plimsoll.api.validation import parse_spec
from plimsoll.rollout.drift import covers
from tests.cluster.harness import REPOSITORY

STORED = list(
    yaml.safe_load_all((REPOSITORY / "tests/api/stored_resources.yaml").read_text(encoding="utf-8"))
)
MODELS = {
    "InferenceDeployment": (InferenceDeploymentSpec, InferenceDeploymentStatus),
    "GPUPool": (GPUPoolSpec, GPUPoolStatus),
    "PerformanceProfile": (PerformanceProfileSpec, None),
}


@pytest.mark.parametrize("stored", STORED, ids=lambda each: each["kind"])
def test_todays_models_and_crds_lose_no_field(cluster, stored):
    kind, name = stored["kind"], stored["metadata"]["name"]
    spec_model, status_model = MODELS[kind]
    parse_spec(spec_model, stored["spec"])
    cluster.kubectl("create", "-f-", stdin=stored)
    if status_model:
        assert covers(status_model.model_validate(stored["status"]).to_object(), stored["status"])
        cluster.patch(kind, name, {"status": stored["status"]}, subresource="status")
    read_back = cluster.get(kind, name)
    assert read_back["spec"] == stored["spec"]
    assert read_back.get("status") == stored.get("status")
