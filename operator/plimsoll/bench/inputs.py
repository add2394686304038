"""What `plimsoll bench` sends and holds it to: a manifest's mix and SLO, with the options on top."""

from contextlib import suppress
from dataclasses import dataclass, replace

from plimsoll.api.deployment import Traffic
from plimsoll.api.resource import Resource
from plimsoll.api.units import parse_count, parse_duration_seconds
from plimsoll.arguments import parse_option
from plimsoll.errors import PlimsollError
from plimsoll.sizing.traffic import SLO, Mix

_MOST_TOKENS = 2**24


@dataclass(frozen=True, slots=True)
class Declared:
    """The part of an InferenceDeployment that a load needs."""

    mix: Mix
    slo: SLO
    served_names: tuple[str, ...] = ()


def read_declared(paths: list[str], name: str | None) -> Declared:
    """Without files, that of a resource which declares nothing."""
    if not paths:
        if name:
            raise PlimsollError("--name picks an InferenceDeployment from files: give them with -f")
        return Declared(Traffic().mix(), SLO())
    from plimsoll.manifests.inventory import located, take_inventory
    from plimsoll.manifests.reading import read_manifests

    inventory = take_inventory(read_manifests(paths), "default")
    found = {"/".join(key): each for key, each in inventory.resources.items()}
    if not found:
        raise PlimsollError("no InferenceDeployment in the files given: name a manifest with -f")
    matches = [each for key, each in found.items() if name in (None, key, each[0].name)]
    if len(matches) != 1:
        raise PlimsollError(f"choose one InferenceDeployment with --name: {', '.join(found)}")
    resource, manifest = matches[0]
    with located(manifest):
        spec = resource.spec
        reference = spec.model.config_from
        mix = _mix(
            resource, inventory.config_maps.get((resource.namespace, reference.name)) if reference else None
        )
        if spec.model.task in ("embed", "score") or not all(each.output_tokens for each in mix):
            raise PlimsollError("this model embeds or scores, and bench loads only models that generate")
        if any(each.images for each in mix):
            raise PlimsollError(
                "this traffic has images, and bench sends only text: to measure the language model alone, "
                "leave out -f and give --input-tokens and --output-tokens"
            )
    return Declared(mix, spec.slo.targets(), tuple(spec.model.served_names or [spec.model.id]))


def _mix(resource: Resource, config_map: dict[str, str] | None) -> Mix:
    spec = resource.spec
    if not spec.traffic.requests:
        from plimsoll.models.own_token import resolve_with_own_token
        from plimsoll.models.selection import select_model
        from plimsoll.sizing.architecture.model import shape_from_json, with_task
        from plimsoll.workload.request import declared_mix

        # The default lengths yield to a short context, as in the plan. A model that cannot be looked up
        # can still be loaded, and the server then says whether they fit.
        with suppress(PlimsollError):
            shape = shape_from_json(select_model(spec, config_map, resolve_with_own_token).shape)
            return declared_mix(spec, with_task(shape, spec.model.task or shape.task))
    return spec.traffic.mix()


def with_lengths(
    mix: Mix,
    input_tokens: str | None,
    output_tokens: str | None,
    spread_percent: int | None,
    prefix_percent: int | None,
) -> Mix:
    """Each option given replaces that figure in every kind of request."""
    if prefix_percent is None and any(each.prefixes for each in mix):
        raise PlimsollError(
            "this traffic has many prefixes, and bench sends one for each kind of request, which always "
            "hits: give --shared-prefix-percent, such as the prefix hits that plimsoll plan shows"
        )
    mix = tuple(
        replace(
            each,
            prefixes=None,
            input_tokens=each.input_tokens
            if input_tokens is None
            else parse_option("--input-tokens", input_tokens, parse_count),
            output_tokens=each.output_tokens
            if output_tokens is None
            else parse_option("--output-tokens", output_tokens, parse_count),
            spread=each.spread if spread_percent is None else spread_percent / 100,
            shared_prefix=each.shared_prefix if prefix_percent is None else prefix_percent / 100,
        )
        for each in mix
    )
    if any(each.input_tokens + each.output_tokens > _MOST_TOKENS for each in mix):
        raise PlimsollError(f"a request may have at most {_MOST_TOKENS:,} tokens: shorten it")
    return mix


def with_targets(
    slo: SLO, ttft: str | None, tpot: str | None, latency: str | None, percentile: int | None
) -> SLO | None:
    """None when no target binds."""
    if percentile not in (None, 50, 90, 95, 99):
        raise PlimsollError("--percentile must be 50, 90, 95 or 99")
    slo = SLO(
        seconds(ttft, "--ttft") if ttft else slo.ttft_seconds,
        seconds(tpot, "--tpot") if tpot else slo.tpot_seconds,
        seconds(latency, "--latency") if latency else slo.latency_seconds,
        percentile or slo.percentile,
    )
    return slo if slo.ttft_seconds or slo.tpot_seconds or slo.latency_seconds else None


def seconds(text: str, option: str, *, zero: bool = False) -> float:
    """An option's duration."""
    value = 0.0 if text == "0" else parse_option(option, text, parse_duration_seconds)
    if value < 0.001 and not (zero and value == 0):
        raise PlimsollError(f"{option} must be at least 1ms")
    return value
