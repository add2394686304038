"""Somebody else's object is never taken over."""

from dataclasses import replace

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
    return [each for each in outcome.objects if is_taken(snapshot, each["kind"], each["metadata"]["name"])]


def is_taken(snapshot: Snapshot, kind: str, name: str) -> bool:
    """Whether somebody else's object in the namespace has this name."""
    key = snapshot.resource.key
    return snapshot.view.object_parents.get((kind, key[0], name), key) != key


def without_clashes(snapshot: Snapshot, outcome: Outcome) -> Outcome:
    """All that can still be written."""
    taken = clashes(snapshot, outcome)
    return (
        replace(outcome, objects=[each for each in outcome.objects if each not in taken])
        if taken
        else outcome
    )
