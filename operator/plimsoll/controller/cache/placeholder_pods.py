"""The pods that only ask for a node, by the resource that they ask for."""

from plimsoll.api.base import Object
from plimsoll.api.names import PLACEHOLDER_LABEL
from plimsoll.cluster.nodes import Owner
from plimsoll.kube.list_watch import Ref
from plimsoll.workload.names import placeholder_group


class PlaceholderPods:
    """Fed with every pod."""

    def __init__(self) -> None:
        self._groups: dict[Owner, dict[str, int]] = {}
        self._owners: dict[Ref, Owner] = {}

    def of(self, owner: Owner) -> dict[str, int]:
        """By name, the group of each."""
        return dict(self._groups.get(owner, {}))

    def owners_of(self, pod: tuple[str, str]) -> list[Owner]:
        """Of the pods with this namespace and name."""
        return [owner for ref, owner in self._owners.items() if ref[:2] == pod]

    def update(self, ref: Ref, body: Object | None) -> Owner | None:
        """Returns whom the change concerns."""
        labels = (body and body["metadata"].get("labels")) or {}
        if owner := self._owners.pop(ref, None):
            self._groups[owner].pop(ref.name, None)
        if name := labels.get(PLACEHOLDER_LABEL):
            owner = self._owners[ref] = (ref.namespace, name)
            self._groups.setdefault(owner, {})[ref.name] = placeholder_group(labels)
        elif owner and not self._groups[owner]:
            del self._groups[owner]
        return owner
