"""An audit from start to end."""

import asyncio
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from plimsoll.api.base import Object
from plimsoll.audit.load import PodReader, load_in_history
from plimsoll.audit.model import Audit, Load, Totals
from plimsoll.audit.reading import Seen, read_objects
from plimsoll.audit.running import Hardware, Running, running_of
from plimsoll.audit.savings import with_savings
from plimsoll.audit.subject import subject_of
from plimsoll.errors import PlimsollError
from plimsoll.importing.convert import import_objects
from plimsoll.kube.client import Client
from plimsoll.messages.figures import first_names
from plimsoll.models.own_token import resolve_with_own_token
from plimsoll.sizing.hardware.gpus import find_gpu
from plimsoll.telemetry.history import DEFAULT_DAYS
from plimsoll.telemetry.prometheus_api import PrometheusAPI, PrometheusSettings, QueryError


@dataclass(frozen=True)
class Settings:
    """`prices` are by GPU and hour, and `targets` are fields of spec.slo."""

    namespace: str | None = None
    context: str | None = None
    prometheus: PrometheusSettings | None = None
    days: float = DEFAULT_DAYS
    prices: Mapping[str, float] = field(default_factory=dict)
    targets: Object = field(default_factory=dict)


def parse_prices(texts: Sequence[str]) -> dict[str, float]:
    """`h100=2.50`, under the catalogue's names."""
    prices = {}
    for text in texts:
        name, _, amount = text.partition("=")
        try:
            price = float(amount.removeprefix("$"))
        except ValueError:
            price = math.nan
        if not 0 < price < 10_000:
            raise PlimsollError(
                f"--price {text:.60} must be a GPU and its dollars an hour, such as h100=2.50"
            )
        prices[find_gpu(name).name] = price
    return prices


def run_audit(settings: Settings) -> Audit:
    """Raises PlimsollError only if no workload can be listed."""
    logging.getLogger().addHandler(logging.NullHandler())  # the client logs what it then raises
    return audit_of(*asyncio.run(_observe(settings)), settings.targets)


async def _observe(settings: Settings) -> tuple[Seen, Hardware, list[tuple[Running, Load | str]]]:
    async with Client(settings.context) as client:
        seen = await read_objects(client, settings.namespace)
        hardware = Hardware(seen, settings.prices)
        found = [
            running_of(each, seen, hardware) for each in import_objects(seen.to_import, allow_privileged=True)
        ]
        history = await _history(found, settings, seen.notes)
        reader = PodReader(client)

        async def load(running: Running) -> Load | str:
            return history.get(running.key) or await reader.load(running)

        return seen, hardware, list(zip(found, await asyncio.gather(*map(load, found)), strict=True))


async def _history(
    found: Sequence[Running], settings: Settings, notes: list[str]
) -> dict[object, Load | None]:
    loads: dict[object, Load | None] = {}
    if not settings.prometheus:
        return loads
    api = PrometheusAPI(settings.prometheus)
    for each in (each for each in found if each.replicas):
        try:
            loads[each.key] = await load_in_history(api, each, settings.days)
        except QueryError as error:
            notes.append(f"{error}. The pods' own counters are used instead.")
            break
        except PlimsollError:  # too little history to take a rate from
            loads[each.key] = None
    if absent := ["/".join(each.key[:2]) for each in found if each.key in loads and not loads[each.key]]:
        notes.append(
            f"Prometheus has no request of {first_names(absent, 5)} under the labels namespace and pod, so "
            "the pods' own counters are used instead."
        )
    return loads


def audit_of(
    seen: Seen, hardware: Hardware, observed: Sequence[tuple[Running, Load | str]], targets: Object
) -> Audit:
    """The largest saving first."""
    subjects = [subject_of(running, load, targets, resolve_with_own_token) for running, load in observed]
    findings = with_savings(subjects, seen, hardware)
    findings.sort(
        key=lambda each: (-each.saving_per_month, -(each.now.cost_per_month or 0), each.namespace, each.name)
    )
    totals = Totals(
        workloads=len(findings),
        gpus=sum(each.now.gpus for each in findings),
        cost_per_month=round(sum(each.now.cost_per_month or 0 for each in findings), 2),
        backed_saving_per_month=round(sum(each.saving_per_month for each in findings if not each.doubts), 2),
        possible_saving_per_month=round(sum(each.saving_per_month for each in findings if each.doubts), 2),
    )
    unpriced = sorted({each.gpu.name for each in hardware.pools if each.spec.price_per_gpu_hour is None})
    return Audit(
        namespace=seen.namespace,
        totals=totals,
        workloads=findings,
        reference_prices=unpriced,
        notes=seen.notes,
    )
