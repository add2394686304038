"""Plans the resources in some files, each against what the earlier ones left."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from plimsoll.api.names import ACCOUNT_LABEL
from plimsoll.api.resource import Key, Resource
from plimsoll.cluster.labels import identify
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.pools import Pool, assumed_pools, discovered_pools
from plimsoll.cluster.supply import idle_cost_per_hour
from plimsoll.cluster.view import ClusterView
from plimsoll.manifests.inventory import Inventory, located, read_inventory
from plimsoll.messages.figures import counted
from plimsoll.models.own_token import resolve_with_own_token
from plimsoll.models.selection import select_model
from plimsoll.preview.plans import Planned, Plans
from plimsoll.rollout.reconcile import reconcile
from plimsoll.rollout.snapshot import Outcome, Policy, Snapshot
from plimsoll.rollout.target import wants_replan
from plimsoll.vllm.image import DEFAULT_IMAGE
from plimsoll.workload.privileges import service_accounts
from plimsoll.workload.request import ModelInput
from plimsoll.workload.templates import priority_class


def policy_of(vllm_image: str | None, *, allow_privileged: bool = False) -> Policy:
    """The operator's settings, as a command was told them."""
    return Policy(vllm_image or DEFAULT_IMAGE, allow_privileged=allow_privileged)


def read_inputs(
    paths: list[str],
    namespace: str,
    vllm_image: str | None,
    *,
    allow_privileged: bool = False,
    recursive: bool = False,
) -> tuple[Inventory, Policy]:
    """The manifests and settings that a command was given."""
    policy = policy_of(vllm_image, allow_privileged=allow_privileged)
    return read_inventory(paths, namespace, recursive=recursive), policy


def assumed_accounts(resources: Iterable[Resource]) -> list[str]:
    """Says which ServiceAccounts are taken to be allowed, where the cluster cannot be asked."""
    named = sorted({f"{each.namespace}/{name}" for each in resources for name in service_accounts(each.spec)})
    return [f"Assuming that the ServiceAccount {name} has the label {ACCOUNT_LABEL}=true." for name in named]


def plan_offline(
    inventory: Inventory, policy: Policy, on_planned: Callable[[Planned], None] = lambda _: None
) -> Plans:
    """Higher priorities go first, then the files' order. `on_planned` sees each before it is booked."""
    inventory.require_resources()
    view, assumptions = fleet_of(inventory)
    snapshots = snapshots_of(inventory, view, policy)
    outcomes = {}
    for snapshot in sorted(snapshots, key=lambda each: -each.priority):
        outcome = outcomes[snapshot.resource.key] = outcome_of(snapshot, inventory)
        on_planned(Planned(snapshot.resource, outcome))
        view.ledger.book(snapshot.owner, outcome.claims or {})
    planned = [Planned(each.resource, outcomes[each.resource.key]) for each in snapshots]
    idle = sum(idle_cost_per_hour(view.ledger, pool) for pool in view.pools)
    return Plans(planned, [*assumptions, *assumed_groups(planned)], idle)


def assumed_groups(planned: Iterable[Planned]) -> list[str]:
    """Says so if a plan needs LeaderWorkerSet."""
    if any(each.outcome.plan and each.outcome.plan.nodes_per_replica > 1 for each in planned):
        return ["Assuming that LeaderWorkerSet is installed, which replicas that span nodes need."]
    return []


def ledger_of(inventory: Inventory) -> Ledger:
    """The files' Nodes and Pods, with nothing booked."""
    ledger = Ledger()
    for node in inventory.nodes:
        ledger.set_node(node.name, node)
    for pod in inventory.pods:
        ledger.set_pod(pod.uid, pod)
    return ledger


def fleet_of(inventory: Inventory) -> tuple[ClusterView, list[str]]:
    """The cluster that the files describe, and what has to be assumed of it."""
    ledger = ledger_of(inventory)
    pools, assumptions = _pools(inventory, ledger)
    assumptions += assumed_accounts(resource for resource, _ in inventory.resources.values())
    return ClusterView(pools, ledger), [*inventory.unread_notes(), *assumptions]


def snapshots_of(inventory: Inventory, view: ClusterView, policy: Policy) -> list[Snapshot]:
    """One for each resource, in the files' order, with nothing running."""
    return [
        Snapshot(
            resource,
            view,
            policy,
            profiles=inventory.profiles_in(resource.namespace),
            priority=inventory.priorities.get(priority_class(resource.spec), 0),
            allowed_accounts=frozenset(service_accounts(resource.spec)),
        )
        for resource, _ in inventory.resources.values()
    ]


def outcome_of(snapshot: Snapshot, inventory: Inventory) -> Outcome:
    """One reconcile of a resource in the files. Its errors name the file and line."""
    with located(inventory.resources[snapshot.resource.key][1]):
        return reconcile(snapshot, model_of(snapshot, inventory.config_maps))


def config_map_key(resource: Resource) -> Key | None:
    """The ConfigMap that holds its model's config."""
    reference = resource.spec.model.config_from
    return (resource.namespace, reference.name) if reference else None


def model_of(snapshot: Snapshot, config_maps: Mapping[Key, dict[str, str]]) -> ModelInput:
    """The shape that the operator would size the resource from."""
    resource, record, refresh = snapshot.resource, snapshot.newest_record, wants_replan(snapshot)
    config_map = config_maps.get(key) if (key := config_map_key(resource)) else None
    return select_model(resource.spec, config_map, resolve_with_own_token, record, refresh=refresh)


def _pools(inventory: Inventory, ledger: Ledger) -> tuple[list[Pool], list[str]]:
    if not inventory.pools and not inventory.nodes:
        return assumed_pools(), [
            "No pools were given: assuming unlimited h100 and h200 pools at reference prices."
        ]
    if not inventory.pools:
        assumptions = ["No GPUPools were given: the nodes form pools by their labels, at reference prices."]
        if unknown := [node.name for node in inventory.nodes if node.has_gpus and not identify(node.labels)]:
            assumptions.append(
                f"Left out, as the labels name no GPU that we know: {counted(len(unknown), 'node')} "
                f"({', '.join(unknown[:3])}{', ...' * (len(unknown) > 3)}). A GPUPool can describe the GPU."
            )
        return discovered_pools(inventory.nodes), assumptions
    pools = [
        replace(pool, unlimited=pool.spec.max_nodes is None and not ledger.selected_nodes(pool.membership))
        for pool in inventory.pools.values()
    ]
    unlimited = ", ".join(pool.name for pool in pools if pool.unlimited)
    return pools, [
        f"Taken as unlimited, with neither maxNodes nor Nodes given: {unlimited}."
    ] if unlimited else []
