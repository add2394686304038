"""The example's Lua, on the conditions that the operator writes."""

import re
from pathlib import Path

import pytest
from lupa.lua51 import LuaError

from plimsoll.rollout.outcome import Notice, State
from plimsoll.rollout.status import condition_list, kstatus_conditions
from tests import kstatus as checker
from tests.argo import argo_health, run_lua
from tests.kstatus import kstatus

TROUBLESHOOTING = Path(__file__).parents[2] / "docs" / "troubleshooting.md"
WAITING = ("Progressing", "Waiting for the Plimsoll operator to see this spec")
either_kind = pytest.mark.parametrize("kind", ["InferenceDeployment", "GPUPool"])


def resource(status=None, kind="InferenceDeployment", **metadata):
    body = {"apiVersion": "plimsoll.dev/v1alpha1", "kind": kind, "metadata": {"generation": 2, **metadata}}
    return body | ({"status": status} if status is not None else {})


def status_in(state, reason, **more):
    conditions = kstatus_conditions(State(state, Notice(reason, "100% why")))
    conditions |= {kind: (holds, Notice(kind, "")) for kind, holds in more.items()}
    return {"observedGeneration": 2, "conditions": condition_list(conditions, {}, 2, 0)}


def documented_reasons(heading):
    sections = TROUBLESHOOTING.read_text(encoding="utf-8").split("\n## ")
    text = "\n".join(each for each in sections if each.startswith(heading))
    return re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]+)\|", text, re.MULTILINE)))


@either_kind
@pytest.mark.parametrize("status", [None, {}, {"observedGeneration": -1}, {"observedGeneration": 2}])
def test_a_resource_that_the_operator_has_not_seen_is_progressing(kind, status):
    assert argo_health(resource(status, kind)) == WAITING


@either_kind
@pytest.mark.parametrize("state", ["Ready", "Reconciling", "Stalled", "Paused"])
def test_what_was_said_of_an_earlier_spec_or_before_deletion_does_not_count(kind, state):
    status = status_in(state, "Earlier", Paused=state == "Paused")
    edited, deleted = resource(status, kind, generation=3), resource(status, kind, deletionTimestamp="now")
    assert (argo_health(edited), kstatus(edited)) == (WAITING, "InProgress")
    assert (argo_health(deleted), kstatus(deleted)) == (("Progressing", "Being deleted"), "Terminating")


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("InferenceDeployment", "Serving"),
        ("InferenceDeployment", "ScaledToZero"),
        ("GPUPool", "HasNodes"),
        ("GPUPool", "Empty"),
    ],
)
def test_ready_is_healthy_whatever_the_other_conditions(kind, reason):
    ready = resource(status_in("Ready", reason, Available=reason == "Serving", Paused=False), kind)
    assert (argo_health(ready), kstatus(ready)) == (("Healthy", f"{reason}: 100% why"), "Current")


@either_kind
@pytest.mark.parametrize(
    ("state", "health", "verdict"),
    [("Reconciling", "Progressing", "InProgress"), ("Stalled", "Degraded", "Failed")],
)
def test_every_reason_is_shown_even_while_old_pods_serve(kind, state, health, verdict):
    reasons = documented_reasons(state)
    assert len(reasons) > 5
    for reason in reasons:
        each = resource(status_in(state, reason, Available=True), kind)
        assert (argo_health(each), kstatus(each)) == ((health, f"{reason}: 100% why"), verdict)


@pytest.mark.parametrize("serves", [True, False])
def test_paused_is_suspended_and_keeps_flux_waiting_for_nothing(serves):
    paused = resource(status_in("Ready", "Paused", Paused=True, Available=serves))
    assert (argo_health(paused), kstatus(paused)) == (("Suspended", "Paused: 100% why"), "Current")


@pytest.mark.parametrize("script", ["return string.len('a')", "return ('a'):len()", "return math.floor(1)"])
def test_the_standard_libraries_are_off(script):
    with pytest.raises(LuaError, match="attempt to index"):
        run_lua(script, resource())


def test_the_scenario_tests_check_fails_on_a_contradiction_or_a_disagreement(monkeypatch):
    with pytest.raises(RuntimeError, match="misread"):
        kstatus(resource(status_in("Ready", "Serving", Stalled=True)))
    monkeypatch.setattr(checker, "argo_health", lambda _: ("Healthy", ""))
    with pytest.raises(RuntimeError, match="Argo CD would say"):
        kstatus(resource(status_in("Stalled", "NoRoom")))
