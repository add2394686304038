"""Reads the fleet from a cluster, as far as the user may. It only reads."""

import asyncio
import logging
import time

from plimsoll.api import kinds
from plimsoll.api.base import Object
from plimsoll.api.kinds import Kind
from plimsoll.api.pool import PoolCounts
from plimsoll.api.pool_status import PoolBill
from plimsoll.arguments import check_namespace
from plimsoll.cluster.pools import Pool
from plimsoll.controller.leadership import LEASE, LEASE_NAME
from plimsoll.errors import PlimsollError
from plimsoll.fleet.bill import bill_of, holdings_of
from plimsoll.kube.client import ApiError, Client, Query
from plimsoll.kube.list_watch import pages
from plimsoll.status.billing import check_grouping
from plimsoll.status.model import FleetStatus
from plimsoll.status.summary import is_held, summarize

_FIRST_ANSWER_SECONDS = 5


def read_fleet(namespace: str | None, context: str | None, by: str | None = None) -> FleetStatus:
    """Of one namespace or, for None, of all that the user may read."""
    check_namespace(namespace)
    check_grouping(by)
    logging.getLogger().addHandler(logging.NullHandler())  # the client logs what it then raises
    try:
        return asyncio.run(_read(namespace, context, by or "pool"))
    except ApiError as error:
        raise PlimsollError(_refusal(error)) from None


def _refusal(error: ApiError) -> str:
    if error.status == 404:
        return "the cluster lacks Plimsoll's CRDs: install Plimsoll, or check --context"
    if error.status == 401:
        return "the cluster did not accept your credentials: log in again, or check --context"
    if error.status == 403:
        return f"{error}: name a namespace that you may read with -n"
    cause = str(error).partition(" (")[0] if error.status == 0 else error
    return f"cannot read the cluster: {cause}: check that it is up, and --context"


async def _read(namespace: str | None, context: str | None, by: str) -> FleetStatus:
    notes: list[str] = []
    async with Client(context) as client:
        await _knock(client)
        try:
            resources = await _list(client, kinds.INFERENCE_DEPLOYMENT, namespace or "")
        except ApiError as error:
            if error.status != 403 or namespace:
                raise
            namespace = client.namespace()
            resources = await _list(client, kinds.INFERENCE_DEPLOYMENT, namespace)
            notes.append(f"You may not list every namespace, so this is only {namespace}.")
        gpu_pools, labelled = await _pools(client, notes)
        is_absent = await _operator_is_absent(client)
    return summarize(
        resources, gpu_pools, labelled, operator_is_absent=is_absent, namespace=namespace, notes=notes, by=by
    )


async def _knock(client: Client) -> None:
    """A long list may take its time, but a silent server should not keep the user waiting for that."""
    try:
        async with client.open("GET", "/version", timeout_seconds=_FIRST_ANSWER_SECONDS):
            pass
    except ApiError as error:
        if error.status == 0:
            raise


async def _list(client: Client, kind: Kind, namespace: str = "", query: Query | None = None) -> list[Object]:
    listed = pages(client, kind.path(namespace), query or {})
    return [item async for page in listed for item in page.get("items") or ()]


async def _pools(
    client: Client, notes: list[str]
) -> tuple[list[Object], list[tuple[Pool, PoolCounts, PoolBill]]]:
    """GPUPools say what they hold. Without any, the nodes and pods are counted as the operator does."""
    kind = kinds.GPU_POOL
    try:
        if declared := await _list(client, kind):
            return declared, []
        from plimsoll.controller.cache.cluster import Cache

        cache = Cache(client)
        for kind in (kinds.NODE, kinds.RESOURCE_SLICE):
            try:
                await cache.mirrors[kind].relist()
            except ApiError as error:
                if error.status != 403 or not cache.pools.current():
                    raise
                notes.append(f"You may not list {kind.plural}, so nodes that use DRA are left out.")
        if not (pools := cache.pools.current()):
            return [], []
        claims = (kinds.RESOURCE_CLAIM, kinds.DEVICE_CLASS) * any(pool.uses_claims for pool in pools)
        for kind in (
            kinds.POD,
            kinds.DEPLOYMENT,
            kinds.LEADER_WORKER_SET,
            kinds.INFERENCE_DEPLOYMENT,
            *claims,
        ):
            await cache.mirrors[kind].relist()
    except ApiError as error:
        if error.status != 403:
            raise
        notes.append(f"You may not list {kind.plural} across the cluster, so pools are left out.")
        return [], []
    cache.restore_bookings()
    bill = bill_of(cache.view(time.time()), holdings_of(cache.resources.values()))
    return [], [(pool, cache.pools.counts(pool), bill.pools[pool.name]) for pool in cache.pools.current()]


async def _operator_is_absent(client: Client) -> bool:
    """False where the user may not know."""
    try:
        leases = await _list(client, LEASE, query={"fieldSelector": f"metadata.name={LEASE_NAME}"})
    except ApiError:
        return False
    return not any(is_held(each, time.time()) for each in leases)
