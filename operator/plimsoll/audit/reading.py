"""Lists what the user may. It reads no Secret."""

from dataclasses import dataclass, field

from plimsoll.api import kinds
from plimsoll.api.base import Object
from plimsoll.api.kinds import Kind
from plimsoll.errors import PlimsollError
from plimsoll.importing.kinds import workload_of
from plimsoll.importing.launch import mentions_vllm
from plimsoll.importing.workloads import Surroundings
from plimsoll.kube.client import ApiError, Client
from plimsoll.kube.list_watch import pages

AUTOSCALER = Kind("HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers")
_WORKLOADS = (kinds.DEPLOYMENT, Kind("StatefulSet", "apps/v1", "statefulsets"), kinds.LEADER_WORKER_SET)
_WITHOUT = {
    "deployments": "any that run vLLM are missing here",
    "statefulsets": "any that run vLLM are missing here",
    "leaderworkersets": "any that run vLLM are missing here",
    "configmaps": "commands that refer to one cannot be read",
    "pods": "replicas are counted as declared, and none is scraped",
    "nodes": "a workload's GPU is known only where its nodeSelector names it",
    "gpupools": "their prices are not used",
    "horizontalpodautoscalers": "a replica count may be a temporary one set by an autoscaler",
}


@dataclass
class Seen:
    """A kind that could not be listed is in `unread`."""

    namespace: str | None = None
    objects: dict[str, list[Object]] = field(default_factory=dict)
    unread: set[str] = field(default_factory=set)
    sees_all_pods: bool = True
    notes: list[str] = field(default_factory=list)

    def of(self, kind: Kind) -> list[Object]:
        """Empty for a kind that could not be listed."""
        return self.objects.get(kind.name, [])

    @property
    def to_import(self) -> list[Object]:
        """The workloads, and the ConfigMaps that their commands may draw on."""
        return [each for kind in (*_WORKLOADS, kinds.CONFIG_MAP) for each in self.of(kind)]


async def read_objects(client: Client, namespace: str | None) -> Seen:
    """Of one namespace or, for None, of all that the user may read."""
    seen = Seen(namespace)
    if not await _add(client, seen, kinds.DEPLOYMENT, namespace) and not namespace:
        seen = Seen(client.namespace())
        seen.notes.append(f"You may not list every namespace, so this is only {seen.namespace}.")
        await _add(client, seen, kinds.DEPLOYMENT, seen.namespace)
    for kind in _WORKLOADS[1:]:
        await _add(client, seen, kind, seen.namespace)
    if {each.plural for each in _WORKLOADS[:2]} <= seen.unread:
        raise PlimsollError(
            f"you may not list deployments or statefulsets in {seen.namespace}: name a namespace with -n, "
            "or ask for the ClusterRole view"
        )
    workloads = filter(None, (workload_of(each, Surroundings(())) for each in seen.to_import))
    for each in sorted({str(each.namespace) for each in workloads if mentions_vllm(each)}):
        await _add(client, seen, kinds.CONFIG_MAP, each)
    await _add(client, seen, AUTOSCALER, seen.namespace)
    for kind in (kinds.NODE, kinds.GPU_POOL):
        await _add(client, seen, kind, None)
    if not await _add(client, seen, kinds.POD, None):  # all of them, to know which GPUs are free
        seen.sees_all_pods = False
        if seen.namespace and await _add(client, seen, kinds.POD, seen.namespace):
            seen.unread.remove(kinds.POD.plural)
    seen.notes += [f"You may not list {each}, so {_WITHOUT[each]}." for each in sorted(seen.unread)]
    return seen


async def _add(client: Client, seen: Seen, kind: Kind, namespace: str | None) -> bool:
    """False if it is forbidden. A kind that the cluster lacks has no objects."""
    found = seen.objects.setdefault(kind.name, [])
    try:
        async for page in pages(client, kind.path(namespace or ""), {}):
            for item in page.get("items") or ():
                item["metadata"].pop("managedFields", None)
                found.append(item | {"kind": kind.name})
    except ApiError as error:
        if error.status == 403:
            seen.unread.add(kind.plural)
            return False
        if error.status != 404:
            cause = str(error).partition(" (")[0]
            fix = "log in again" if error.status == 401 else "check that it is up"
            raise PlimsollError(f"cannot read the cluster: {cause}: {fix}, and check --context") from None
    return True
