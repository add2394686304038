"""Plans the resources in some files, each against what the earlier ones left."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from plimsoll.api.names import ACCOUNT_LABEL, DEFAULT_MAX_GPUS
from plimsoll.api.resource import Key, Resource
from plimsoll.cluster.labels import identify
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.pools import Pool, assumed_pools, discovered_pools
from plimsoll.cluster.view import ClusterView
from plimsoll.errors import PlimsollError
from plimsoll.fleet.plan import plan_fleet
from plimsoll.manifests.inventory import Inventory, located, read_inventory
from plimsoll.messages.figures import counted
from plimsoll.models.own_token import resolve_with_own_token
from plimsoll.models.selection import select_model
from plimsoll.preview.costs import costs_of
from plimsoll.preview.plans import Planned, Plans
from plimsoll.rollout.choice.target import wants_replan
from plimsoll.rollout.name_clash import NameClashError
from plimsoll.rollout.outcome import Outcome
from plimsoll.rollout.policy import Policy
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.vllm.image import DEFAULT_IMAGE
from plimsoll.workload.privileges import service_accounts
from plimsoll.workload.templates import priority_class


def policy_of(
    vllm_image: str | None, *, allow_privileged: bool = False, max_gpus: int = DEFAULT_MAX_GPUS
) -> Policy:
    """The operator's settings, as a command was told them."""
    return Policy(
        vllm_image or DEFAULT_IMAGE,
        allow_privileged=allow_privileged,
        max_gpus=max_gpus,
        holds_at_max_gpus=False,
    )


def read_inputs(
    paths: list[str],
    namespace: str,
    vllm_image: str | None,
    *,
    allow_privileged: bool = False,
    max_gpus: int = DEFAULT_MAX_GPUS,
    recursive: bool = False,
) -> tuple[Inventory, Policy]:
    """The manifests and settings that a command was given."""
    policy = policy_of(vllm_image, allow_privileged=allow_privileged, max_gpus=max_gpus)
    return read_inventory(paths, namespace, recursive=recursive), policy


def assumed_accounts(resources: Iterable[Resource]) -> list[str]:
    """Says which ServiceAccounts are taken to be allowed, where the cluster cannot be asked."""
    named = sorted({f"{each.namespace}/{name}" for each in resources for name in service_accounts(each.spec)})
    return [f"Assuming that the ServiceAccount {name} has the label {ACCOUNT_LABEL}=true." for name in named]


def plan_offline(inventory: Inventory, policy: Policy, explained: Collection[Key] = ()) -> Plans:
    """With nothing running. Higher priorities go first, then the files' order."""
    inventory.require_resources()
    view, assumptions = view_of(inventory)
    snapshots = as_running(inventory, view, policy)
    fleet = plan_fleet(snapshots, view, explained=explained)
    check_specs(inventory, fleet.outcomes)
    planned = [Planned(each.resource, fleet.outcomes[each.resource.key]) for each in snapshots]
    costs = costs_of(view, snapshots, fleet.outcomes, inventory.pools)
    return Plans(planned, [*assumptions, *assumed_of(planned)], costs)


def as_running(inventory: Inventory, view: ClusterView, policy: Policy) -> list[Snapshot]:
    """A pause stops no pod, so a paused resource holds its GPUs and counts towards a cost limit."""

    def unpaused(resource: Resource) -> Resource:
        spec = resource.raw_spec
        if resource.is_paused and isinstance(spec, dict):
            return replace(resource, raw_spec=spec | {"paused": False})
        return resource

    return [
        with_model(replace(each, resource=unpaused(each.resource)), inventory.config_maps)
        for each in snapshots_of(inventory, view, policy)
    ]


def check_specs(inventory: Inventory, outcomes: Mapping[Key, Outcome]) -> None:
    """Raises what is wrong with a resource in the files, with its file and line."""
    for key, (_, manifest) in inventory.resources.items():
        if (error := outcomes[key].error) and not isinstance(error, NameClashError):
            with located(manifest):
                raise error


def assumed_of(planned: Sequence[Planned]) -> list[str]:
    """What the plans take for granted, where the cluster cannot be asked."""
    spans = any(each.outcome.plan and each.outcome.plan.nodes_per_replica > 1 for each in planned)
    paused = [
        "/".join(each.resource.key)
        for each in planned
        if each.resource.spec.paused and not each.cost_per_month
    ]
    return [
        *["Assuming that LeaderWorkerSet is installed, which replicas that span nodes need."] * spans,
        *(
            f"{name} is paused, so it starts nothing and is not priced; --cluster shows what it runs."
            for name in paused
        ),
    ]


def ledger_of(inventory: Inventory) -> Ledger:
    """The files' Nodes, Pods, quotas and LimitRanges, with nothing booked."""
    ledger = Ledger()
    inventory.enter_rules(ledger.admission)
    for node in inventory.nodes:
        ledger.set_node(node.name, node)
    for pod in inventory.pods:
        ledger.set_pod(pod.uid, pod)
    return ledger


def view_of(inventory: Inventory) -> tuple[ClusterView, list[str]]:
    """The cluster that the files describe, and what has to be assumed of it."""
    ledger = ledger_of(inventory)
    pools, assumptions = _pools(inventory, ledger)
    assumptions += assumed_accounts(resource for resource, _ in inventory.resources.values())
    if inventory.quotas:
        assumptions.append(
            "Only what is in the files counts against a ResourceQuota; --cluster counts all pods."
        )
    return ClusterView(pools, ledger), [*inventory.unread_notes(), *assumptions]


def snapshots_of(inventory: Inventory, view: ClusterView, policy: Policy) -> list[Snapshot]:
    """One for each resource, in the files' order, with nothing running."""
    snapshots = (
        Snapshot(
            resource,
            view,
            policy,
            is_timeless=True,
            profiles=inventory.profiles_in(resource.namespace),
            allowed_accounts=frozenset(service_accounts(resource.spec)),
        )
        for resource, _ in inventory.resources.values()
    )
    return [with_priority(each, inventory) for each in snapshots]


def with_priority(snapshot: Snapshot, inventory: Inventory) -> Snapshot:
    """That of its PriorityClass, if the files have it."""
    name = priority_class(snapshot.resource.spec) or inventory.default_priority_class
    if name not in inventory.priorities:
        return snapshot
    may_preempt = name not in inventory.never_preempting
    return replace(snapshot, priority=inventory.priorities[name], may_preempt=may_preempt)


def config_map_key(resource: Resource) -> Key | None:
    """The ConfigMap that holds its model's config."""
    reference = resource.spec.model.config_from
    return (resource.namespace, reference.name) if reference else None


def with_model(snapshot: Snapshot, config_maps: Mapping[Key, dict[str, str]]) -> Snapshot:
    """With the shape that the operator would size the resource from, or why there is none."""
    resource, record, refresh = snapshot.resource, snapshot.newest_record, wants_replan(snapshot)
    if resource.spec.paused:
        return snapshot
    config_map = config_maps.get(key) if (key := config_map_key(resource)) else None
    try:
        model = select_model(resource.spec, config_map, resolve_with_own_token, record, refresh=refresh)
    except PlimsollError as error:
        return replace(snapshot, model=error)
    return replace(snapshot, model=model)


def _pools(inventory: Inventory, ledger: Ledger) -> tuple[list[Pool], list[str]]:
    if not inventory.pools and not inventory.nodes:
        return assumed_pools(), [
            "No pools were given: assuming unlimited h100 and h200 pools at placeholder prices."
        ]
    if not inventory.pools:
        assumptions = ["No GPUPools were given: the nodes form pools by their labels, at placeholder prices."]
        if unknown := [node.name for node in inventory.nodes if node.has_gpus and not identify(node.labels)]:
            assumptions.append(
                f"Left out, as the labels name no GPU that we know: {counted(len(unknown), 'node')} "
                f"({', '.join(unknown[:3])}{', ...' * (len(unknown) > 3)}). A GPUPool can describe the GPU."
            )
        return discovered_pools(inventory.nodes), assumptions
    stated = (
        pool.as_its_nodes_are(ledger.selected_nodes(pool.membership)) for pool in inventory.pools.values()
    )
    pools = [_without_a_cluster(pool, ledger) for pool in stated]
    unlimited = ", ".join(pool.name for pool in pools if pool.unlimited)
    return pools, [
        f"Assuming unlimited nodes in pools that have no maxNodes and no Nodes in the files: {unlimited}."
    ] if unlimited else []


def _without_a_cluster(pool: Pool, ledger: Ledger) -> Pool:
    """A pool whose size nothing states is its reserved nodes or, with none, unlimited."""
    if pool.spec.max_nodes is not None or ledger.selected_nodes(pool.membership):
        return pool
    if not pool.reserved_gpus:
        return replace(pool, unlimited=True)
    return replace(pool, spec=pool.spec.model_copy(update={"max_nodes": pool.spec.reserved_nodes}))
