"""Telling older CRDs from current and newer ones, and what a leader does when they are rolled back."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from plimsoll.api.crds import custom_resource_definitions
from plimsoll.controller import process
from plimsoll.controller.installed_crds import outdated_crds
from plimsoll.kube.client import ApiError


def published():
    """The document, and each kind's fields in it."""
    schemas = {
        crd["spec"]["names"]["kind"]: crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        for crd in custom_resource_definitions()
    }
    named = {
        f"dev.plimsoll.v1alpha1.{kind}": schema | {"x-kubernetes-group-version-kind": [{"kind": kind}]}
        for kind, schema in schemas.items()
    }
    return {"components": {"schemas": named}}, {kind: each["properties"] for kind, each in schemas.items()}


def test_current_newer_and_unpublished_crds_pass():
    document, fields = published()
    assert outdated_crds(document) is None
    fields["GPUPool"]["spec"]["properties"]["later"] = {"type": "string"}
    fields["GPUPool"]["spec"]["properties"]["mig"]["properties"]["strategy"]["enum"].append("later")
    assert outdated_crds(document) is None
    assert outdated_crds({}) is None


def test_missing_values_and_fields_are_named_even_inside_lists():
    document, fields = published()
    fields["GPUPool"]["spec"]["properties"]["mig"]["properties"]["strategy"]["enum"].remove("mixed")
    del fields["GPUPool"]["status"]["properties"]["slices"]["items"]["properties"]["free"]
    assert "lack GPUPool.spec.mig.strategy=mixed, GPUPool.status.slices.free. " in outdated_crds(document)
    fields["PerformanceProfile"]["spec"]["properties"].clear()
    assert " more. Upgrade them with `plimsoll crds | " in outdated_crds(document)


async def test_a_leader_gives_way_while_the_crds_are_rolled_back_but_not_for_an_outage(monkeypatch):
    (current, _), (older, fields) = published(), published()
    del fields["GPUPool"]["status"]["properties"]["nodes"]
    outage = ApiError(0, "away")
    answers, story = [current, outage, older, outage, older, current], []
    led_again = asyncio.Event()

    async def answer(*_):
        if not answers:
            led_again.set()
            await asyncio.Future()
        story.append("check")
        if isinstance(each := answers.pop(0), ApiError):
            raise each
        return each

    async def for_ever():
        await asyncio.Future()

    election = Mock(
        win=AsyncMock(side_effect=lambda: story.append("lead")),
        release=AsyncMock(side_effect=lambda: story.append("release")),
        hold=for_ever,
    )
    monkeypatch.setattr(process, "Controller", lambda *_: SimpleNamespace(run=for_ever))
    monkeypatch.setattr(process, "_CRD_CHECK_SECONDS", 0)
    monkeypatch.setattr(process, "_RETRY_SECONDS", 0)
    replica = process._Replica(Mock(request=answer), election, SimpleNamespace(scrape_seconds=15))
    turns = asyncio.create_task(replica._take_turns())
    await asyncio.wait_for(led_again.wait(), 30)
    turns.cancel()
    await asyncio.gather(turns, return_exceptions=True)
    assert story == ["check", "lead", "check", "check", "release", "check", "check", "check", "lead"]
