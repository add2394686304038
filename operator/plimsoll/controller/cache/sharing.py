"""Who shares a URL with whom, by what the cache holds."""

from collections.abc import Mapping, Sequence

from plimsoll.api.kinds import DEPLOYMENT
from plimsoll.api.resource import Key, Resource
from plimsoll.controller.cache.children import Children
from plimsoll.rollout.endpoint.sharing import SharedUrl, member_of, share, shared_key, shared_name_of
from plimsoll.rollout.snapshot import Sharing
from plimsoll.workload.endpoint.helpers import HelperState
from plimsoll.workload.endpoint.shared_url import deployment_name


class SharingCache:
    """A namespace in which nothing asks for a shared name costs nothing."""

    def __init__(self, resources: Mapping[Key, Resource], children: Children) -> None:
        self._resources, self._children = resources, children
        self._asking: dict[str, dict[Key, str]] = {}  # by namespace and resource, the shared name
        self._urls: dict[str, list[SharedUrl]] = {}
        self._refusals: dict[str, str] = {}  # the API server's, by namespace
        self._told: dict[str, dict[Key, Sharing]] = {}

    def take_in(self, namespace: str, parents: Sequence[Key]) -> list[Key]:
        """These resources, or an object of the namespace, changed. Returns what to reconcile for that."""
        asking = self._asking.pop(namespace, {})
        had_any = bool(asking)
        for key in parents:
            asking.pop(key, None)
            if name := shared_name_of(self._children.workloads(key)):
                asking[key] = name
        if asking:
            self._asking[namespace] = asking
        self._urls.pop(namespace, None)
        return [shared_key(namespace)] * (had_any or bool(asking) or shared_key(namespace) in parents)

    def keys(self) -> set[Key]:
        """Of the namespaces that have a shared URL, or should."""
        made = (key for key in self._children.parents if key == shared_key(key[0]))
        return {*made, *map(shared_key, self._asking)}

    def urls(self, namespace: str) -> list[SharedUrl]:
        """All that are asked for."""
        if namespace not in self._urls and (asking := self._asking.get(namespace)):
            found = [
                (name, member)
                for key, name in asking.items()
                if (resource := self._resources.get(key)) and not resource.deleting
                if (member := member_of(resource, self._children.workloads(key)))
            ]
            self._urls[namespace] = [
                share(name, (each for its, each in found if its == name), self._children.object_parents)
                for name in sorted({name for name, _ in found})
            ]
        return self._urls.get(namespace, [])

    def of(self, key: Key) -> Sharing | None:
        """How the resource stands with its shared name, once it has asked for one."""
        name = self._asking.get(key[0], {}).get(key)
        url = next((each for each in self.urls(key[0]) if each.name == name), None) if name else None
        if url is None:
            return None
        child = self._children.get(DEPLOYMENT, key[0], deployment_name(url.name))
        state = child.pods if child and child.pods else HelperState()
        if refusal := self._refusals.get(key[0]):
            state = HelperState(state.ready, failure=refusal)
        is_member = any(each.resource.key == key for each in url.members)
        return Sharing(url.name, is_member, url.refused.get(key[1]), state)

    def note(self, namespace: str, refusal: str | None) -> list[Key]:
        """The shared objects have been written. Returns the resources that now stand otherwise."""
        self._refusals.pop(namespace, None)
        self._refusals |= {namespace: refusal} if refusal else {}
        before = self._told.pop(namespace, {})
        if now := {key: each for key in self._asking.get(namespace, ()) if (each := self.of(key))}:
            self._told[namespace] = now
        return [key for key in {*before, *now} if before.get(key) != now.get(key)]
