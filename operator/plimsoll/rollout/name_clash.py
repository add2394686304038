"""Somebody else's object is never taken over."""

from plimsoll.api.base import Object
from plimsoll.errors import PlimsollError
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.snapshot import Snapshot


class NameClashError(PlimsollError):
    """An object that is not ours has a name that we need."""

    reason = "NameClash"

    def __init__(self, desired: Object) -> None:
        super().__init__(
            f"the {desired['kind']} {desired['metadata']['name']} exists and is not this resource's: "
            "delete it, or give the InferenceDeployment another name"
        )


def clashes(snapshot: Snapshot, outcome: Outcome) -> list[Object]:
    """The outcome's objects whose names somebody else's have."""
    key, parents = snapshot.resource.key, snapshot.view.object_parents
    return [
        each
        for each in outcome.objects
        if parents.get((each["kind"], key[0], each["metadata"]["name"]), key) != key
    ]
