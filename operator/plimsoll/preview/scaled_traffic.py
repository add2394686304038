"""`--traffic-factor`: the number as people write it, and resources at that many times their load."""

import math
import re
from dataclasses import replace

from plimsoll.api.base import Object
from plimsoll.api.deployment import Request
from plimsoll.api.resource import Resource
from plimsoll.errors import PlimsollError
from plimsoll.manifests.inventory import Inventory

_FACTOR = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})[x×]?")
_LEAST_FACTOR, _MOST_FACTOR = 0.01, 1000


def parse_factor(text: str) -> float:
    """`2`, `1.5` or `2x`."""
    match = _FACTOR.fullmatch(text.strip())
    if not (match and _LEAST_FACTOR <= float(match[1]) <= _MOST_FACTOR):
        raise PlimsollError(
            f"--traffic-factor {text!r} is not a number from {_LEAST_FACTOR} to {_MOST_FACTOR}: write 2 for "
            "twice the load, or 1.5 for 50% more"
        )
    return float(match[1])


def with_traffic_times(inventory: Inventory, factor: float) -> Inventory:
    """A stated replica count grows too. One that follows the traffic becomes what the new load needs."""
    resources = {
        key: (_scaled(each, factor), manifest) for key, (each, manifest) in inventory.resources.items()
    }
    return replace(inventory, resources=resources)


def _scaled(resource: Resource, factor: float) -> Resource:
    spec, traffic = resource.spec, resource.spec.traffic
    load: Object
    if traffic.requests_per_second:
        load = {"requestsPerSecond": traffic.requests_per_second * factor}
    elif traffic.tokens_per_day:
        load = {"tokensPerDay": _times(traffic.tokens_per_day, factor)}
    else:
        load = {"concurrency": _times(traffic.load().amount, factor)}
    if any(each.requests_per_prefix for each in traffic.requests or ()):
        load["requests"] = [_with_more_conversations(each, factor) for each in traffic.requests or ()]
    scaled = with_fields(resource, "traffic", load)
    if spec.replicas and spec.scaling.mode in (None, "External"):
        assert isinstance(scaled.raw_spec, dict)
        scaled = replace(scaled, raw_spec=scaled.raw_spec | {"replicas": _times(spec.replicas, factor)})
    elif spec.scaling.mode in ("Headroom", "External"):
        scaled = with_fields(scaled, "scaling", {"mode": "Planned"})
    if not scaled.is_valid:
        raise PlimsollError(
            f"at {factor:g} times, {'/'.join(resource.key)} has more traffic or replicas than a spec may "
            "state: lower --traffic-factor"
        )
    return scaled


def _with_more_conversations(request: Request, factor: float) -> Object:
    """Prefixes that come and go grow with the load. Those that stay are only asked for more often."""
    more = {"distinctPrefixes": _times(request.distinct_prefixes, factor)}
    return request.to_object() | (more if request.requests_per_prefix else {})


def _times(count: float, factor: float) -> int:
    return math.ceil(round(count * factor, 6))


def with_fields(resource: Resource, section: str, fields: Object) -> Resource:
    """With these set in one section of its spec."""
    assert isinstance(resource.raw_spec, dict)
    merged = (resource.raw_spec.get(section) or {}) | fields
    return replace(resource, raw_spec=resource.raw_spec | {section: merged})
