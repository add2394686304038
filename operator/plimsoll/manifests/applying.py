"""What a resource in the cluster becomes when a file is applied over it."""

import json
from contextlib import suppress
from dataclasses import replace

from plimsoll.api.base import Object
from plimsoll.api.resource import Resource

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def as_applied(written: Resource, live: Resource | None, *, keeps_replicas: bool) -> Resource:
    """An apply leaves alone the replan annotation, and a replica count that no apply has set."""
    if live is None:
        return written
    spec = written.raw_spec
    if keeps_replicas and isinstance(spec, dict):
        spec = spec | {"replicas": live.spec.replicas}
    return replace(live, raw_spec=spec, replan=written.replan or live.replan)


def replicas_outlive_an_apply(stored: Object) -> bool:
    """Whether spec.replicas came from `kubectl scale`, an edit or an autoscaler, and not from a file."""
    metadata = stored["metadata"]
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        if "replicas" in json.loads(metadata["annotations"][_LAST_APPLIED])["spec"]:
            return False
    owners = [
        each
        for each in metadata.get("managedFields", ())
        if "f:replicas" in each["fieldsV1"].get("f:spec", ())
    ]
    return not owners or any(each["operation"] != "Apply" for each in owners)
