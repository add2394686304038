"""LimitRanges: the defaults that admission gives a pod, what it refuses, and what would get ours past."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from plimsoll.api.base import Object
from plimsoll.api.names import ENGINE_CONTAINER
from plimsoll.api.units import parse_quantity
from plimsoll.cluster.charges import Container, total
from plimsoll.cluster.needs import Resources, amounts
from plimsoll.sizing.rejection import NoRoom, Rejection

_ADJUSTABLE = ("cpu", "memory", "ephemeral-storage")
# Requests are for serving. Loading and compiling take more, and a memory limit that is reached kills.
_LIMIT_OVER_REQUEST = 2


@dataclass(frozen=True, slots=True)
class Limits:
    """One entry of a LimitRange."""

    name: str  # of the LimitRange
    of_pod: bool  # otherwise of each container
    least: Resources
    most: Resources
    ratios: Mapping[str, float]
    default_limits: Resources
    default_requests: Resources


def limits_from_object(body: Object) -> tuple[Limits, ...]:
    """With the defaults that the API server fills in, which a file may lack."""
    found = []
    for each in (body.get("spec") or {}).get("limits") or ():
        if each["type"] not in ("Pod", "Container"):
            continue
        least, most, of_pod = amounts(each.get("min")), amounts(each.get("max")), each["type"] == "Pod"
        limits = {} if of_pod else most | amounts(each.get("default"))
        requests = {} if of_pod else least | limits | amounts(each.get("defaultRequest"))
        ratios = {name: parse_quantity(n) for name, n in (each.get("maxLimitRequestRatio") or {}).items()}
        found.append(Limits(body["metadata"]["name"], of_pod, least, most, ratios, limits, requests))
    return tuple(found)


def with_defaults(container: Container, rules: Sequence[Limits]) -> Container:
    """Kubernetes does not say which of two defaults wins. Here the first does."""
    for each in rules:
        container = container._replace(
            requests={**each.default_requests, **container.requests},
            limits={**each.default_limits, **container.limits},
        )
    return container


def violations(
    pod_spec: Object, containers: Sequence[Container], rules: Sequence[Limits]
) -> Iterator[Rejection]:
    """Of containers that have their defaults."""
    whole = Container("", total(pod_spec, containers, "requests"), total(pod_spec, containers, "limits"))
    for rule in rules:
        for container in [whole] if rule.of_pod else containers:
            yield from _violations(container, rule)


def _violations(container: Container, rule: Limits) -> Iterator[Rejection]:
    name, of, requests, limits = rule.name, container.name, container.requests, container.limits
    for resource, least in rule.least.items():
        if (has := min(requests.get(resource, 0), limits.get(resource, least))) < least:
            yield Rejection(NoRoom.BELOW_MIN, name=name, of=of, least=(resource, least), has=(resource, has))
    for resource, most in rule.most.items():
        if (has := max(requests.get(resource, 0), limits.get(resource, 0))) > most:
            yield Rejection(NoRoom.ABOVE_MAX, name=name, of=of, most=(resource, most), has=(resource, has))
        elif resource not in limits:
            yield Rejection(NoRoom.UNSTATED, kind="LimitRange", name=name, of=of, field=f"limits.{resource}")
    for resource, ratio in rule.ratios.items():
        if not (requests.get(resource) and limits.get(resource)):
            field = f"{'limits' if requests.get(resource) else 'requests'}.{resource}"
            yield Rejection(NoRoom.UNSTATED, kind="LimitRange", name=name, of=of, field=field)
        elif (times := limits[resource] / requests[resource]) > ratio:
            yield Rejection(NoRoom.ABOVE_RATIO, name=name, of=of, resource=resource, most=ratio, has=times)
    for resource, limit in rule.default_limits.items():
        if limits[resource] == limit < (has := requests.get(resource, 0)):
            yield Rejection(
                NoRoom.ABOVE_DEFAULT, name=name, of=of, limit=(resource, limit), has=(resource, has)
            )


def fitted(
    containers: Sequence[Container],
    rules: Sequence[Limits],
    own_requests: Collection[str],
    needed_limits: Collection[str],
) -> Container:
    """What to state on the engine's container besides. It never gets less, and a user's figure stands.

    `own_requests` are those that no template has set, and `needed_limits` those that a quota asks for.
    """
    engine = next(each for each in containers if each.name == ENGINE_CONTAINER)
    others = [
        with_defaults(each, rules)
        for each in containers
        if each is not engine and (each.is_sidecar or not each.is_init)
    ]
    defaults, requests, limits = with_defaults(engine, rules).limits, {}, {}
    for name in (each for each in _ADJUSTABLE if each in engine.requests):
        asked, allowed = (total({}, others, side).get(name, 0) for side in ("requests", "limits"))
        ratio = min((each.ratios[name] for each in rules if name in each.ratios), default=None)
        request, stated = engine.requests[name], engine.limits.get(name)
        if name in own_requests:
            floors = [each.least.get(name, 0) - asked * each.of_pod for each in rules]
            floors += [math.ceil(stated / ratio)] if stated and ratio else []
            if request < (floor := max(floors, default=0)) <= (stated or floor):
                request = requests[name] = floor
        ceilings = [each.most[name] - allowed * each.of_pod for each in rules if name in each.most]
        ceilings += [
            math.floor(each.ratios[name] * (request + asked * each.of_pod)) - allowed * each.of_pod
            for each in rules
            if name in each.ratios
        ]
        if name in defaults:
            will_do = request <= defaults[name] <= min(ceilings, default=defaults[name])
        else:
            will_do = not (ceilings or name in needed_limits)
        if stated is None and not will_do:
            limits[name] = max(request, min([_LIMIT_OVER_REQUEST * request, *ceilings]))
    return Container(engine.name, requests, limits)
