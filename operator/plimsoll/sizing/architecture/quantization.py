"""Which format each block of a quantized checkpoint is stored in."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from plimsoll.errors import UnsupportedModelError
from plimsoll.sizing.architecture.fields import Fields, as_fields, unknown, wrong
from plimsoll.sizing.architecture.formats import BF16, FP8, INT8, MXFP4, NVFP4, Format
from plimsoll.sizing.architecture.layers import LatentAttention, LayerGroup
from plimsoll.sizing.architecture.modules import Modules, names_in

_SKIP_KEYS = ("modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules", "exclude")
# Every layer is matched against every pattern, on the operator's event loop.
_MOST_MATCHING_STEPS, _LEAST_LAYERS = 8_000_000, 64
_STATE_WEIGHTS = "spec.model.weightBytes"


@dataclass(frozen=True)
class Quantization:
    """A checkpoint's scheme: `targeted` modules have their own format, and other linear layers `default`."""

    default: Format = BF16
    targeted: tuple[tuple[Modules, Format], ...] = ()
    skipped: Modules = field(default_factory=lambda: Modules(()))
    experts: Format | None = None  # the routed experts' default, where they have their own
    quantizes_head: bool = False
    fp8_kv_cache: bool = False
    deprecated: bool = False

    def _format(self, module: str, default: Format) -> Format:
        if module in self.skipped:
            return BF16
        return next((format_ for modules, format_ in self.targeted if module in modules), default)

    def head_format(self) -> Format | None:
        """The output head's format, where it is quantized."""
        format_ = self._format("lm_head", self.default if self.quantizes_head else BF16)
        return None if format_ == BF16 else format_

    def applied(self, group: LayerGroup, family: str, layer: str) -> LayerGroup:
        """The blocks of the module `layer` in their formats. A partly quantized one counts as its widest."""
        if self.default == BF16 and not (self.targeted or self.experts):
            return group

        def stored(block: str) -> Format:
            default = self.experts if self.experts and block == "experts" else self.default
            formats = (self._format(f"{layer}.{name}", default) for name in names_in(family).of(block))
            return max(formats, key=lambda each: each.bits)

        attention = "latent" if isinstance(group.attention, LatentAttention) else "attention"
        mlp = "shared" if group.experts else "mlp"
        return replace(
            group,
            attention=group.attention and replace(group.attention, format=stored(attention)),
            recurrent=group.recurrent and replace(group.recurrent, format=stored("recurrent")),
            mlp=group.mlp and replace(group.mlp, format=stored(mlp)),
            experts=group.experts and replace(group.experts, format=stored("experts")),
        )


def _group_size(scheme: Fields, default: int) -> int:
    return 0 if scheme.raw("group_size") == -1 else scheme.count("group_size", default)


def _integer(bits: int, group: int, zero_points: bool, activation_bits: int = 16) -> Format:
    if bits not in (2, 3, 4, 8):
        raise unknown(f"{bits}-bit quantization", _STATE_WEIGHTS)
    overhead = (16 + bits * zero_points) / group if group else 0
    return Format("int8" if bits == 8 else "int4", bits + overhead, activation_bits, group)


def _block_fp8(scheme: Fields, key: str) -> Format:
    sizes = scheme.items(key)
    if not sizes:
        return FP8
    if len(sizes) != 2:
        raise wrong(key, sizes, "two sizes")
    block, group = (Fields({key: size}).size(key) for size in sizes)
    return Format("fp8", 8 + 32 / (block * group), 8, group, block)


def _fp8(scheme: Fields) -> Quantization:
    return Quantization(_block_fp8(scheme, "weight_block_size"))


def _awq(scheme: Fields) -> Quantization:
    bits = scheme.count("bits") or scheme.size("w_bit", 4)
    group = _group_size(scheme, scheme.count("q_group_size", 128))
    return Quantization(
        _integer(bits, group, scheme.flag("zero_point", True)), quantizes_head=scheme.flag("lm_head")
    )


def _gptq(scheme: Fields) -> Quantization:
    # Marlin drops the zero points of a symmetric checkpoint.
    default = _integer(scheme.size("bits", 4), _group_size(scheme, 128), not scheme.flag("sym", True))
    targeted = [] if scheme.flag("lm_head") else [(Modules(["lm_head"]), BF16)]  # whatever a pattern says
    for pattern, value in scheme.section("dynamic").values.items():
        own = as_fields("dynamic", value)
        format_ = _integer(own.size("bits", scheme.size("bits", 4)), _group_size(own, default.group), False)
        modules = Modules([f"re:{pattern.removeprefix('-:').removeprefix('+:')}"])
        targeted.append((modules, BF16 if pattern.startswith("-:") else format_))
    return Quantization(default, tuple(targeted), quantizes_head=scheme.flag("lm_head"))


def _group_format(group: Fields) -> Format:
    weights = group.section("weights")
    bits = weights.count("num_bits", 16)
    activation_bits = group.section("input_activations").size("num_bits", 16)
    if bits == 16:
        return BF16
    if weights.text("type") != "float":
        return _integer(bits, _group_size(weights, 0), not weights.flag("symmetric", True), activation_bits)
    if bits == 8:
        size = _group_size(weights, 0)
        format_ = Format("fp8", 8 + 8 / size, 8, size) if size else _block_fp8(weights, "block_structure")
    elif bits == 4:
        format_ = MXFP4 if weights.count("group_size") == MXFP4.group else NVFP4
    else:
        raise unknown(f"{bits}-bit floating-point quantization", _STATE_WEIGHTS)
    return replace(format_, activation_bits=activation_bits)


def _config_groups(scheme: Fields) -> Quantization:
    """compressed-tensors, whose layout ModelOpt also writes into config.json."""
    default, targeted = BF16, []
    for name, value in scheme.section("config_groups").values.items():
        group = as_fields(name, value)
        targets = group.items("targets", math.inf)
        if "Linear" in targets:
            default = _group_format(group)
        else:
            targeted.append((Modules(targets), _group_format(group)))
    return Quantization(default, tuple(targeted), fp8_kv_cache=_has_fp8_kv_cache(scheme))


def _has_fp8_kv_cache(scheme: Fields) -> bool:
    declared = scheme.raw("kv_cache_scheme") or scheme.raw("kv_cache_quant_algo")
    if isinstance(declared, str):
        return declared.upper() == "FP8"
    return as_fields("kv_cache_scheme", declared).count("num_bits") == 8


_MODELOPT_FORMATS = {
    "FP8": FP8,
    "FP8_PER_CHANNEL_PER_TOKEN": FP8,
    "FP8_PB_WO": Format("fp8", 8 + 32 / 128**2, 8, 128, 128),
    "MXFP8": Format("fp8", 8 + 8 / 32, 8, 32),
    "INT8": INT8,
    "NVFP4": NVFP4,
    "W4A16_NVFP4": replace(NVFP4, activation_bits=16),
}


def _modelopt_format(algorithm: str) -> Format:
    if algorithm.upper() not in _MODELOPT_FORMATS:
        raise unknown(f"the ModelOpt algorithm {algorithm!r}", _STATE_WEIGHTS)
    return _MODELOPT_FORMATS[algorithm.upper()]


def _modelopt(scheme: Fields) -> Quantization:
    algorithm = scheme.text("quant_algo")
    if algorithm and algorithm != "MIXED_PRECISION":
        return Quantization(_modelopt_format(algorithm), fp8_kv_cache=_has_fp8_kv_cache(scheme))
    by_algorithm: dict[str, list[str]] = {}
    for module, value in scheme.section("quantized_layers").values.items():
        by_algorithm.setdefault(as_fields(module, value).text("quant_algo"), []).append(module)
    if not by_algorithm:
        return _config_groups(scheme)
    targeted = tuple((Modules(modules), _modelopt_format(name)) for name, modules in by_algorithm.items())
    return Quantization(BF16, targeted, fp8_kv_cache=_has_fp8_kv_cache(scheme))


_METHODS: dict[str, Callable[[Fields], Quantization]] = {
    "awq": _awq,
    "compressed-tensors": _config_groups,
    "fbgemm_fp8": lambda scheme: replace(_fp8(scheme), deprecated=True),
    "fp8": _fp8,
    "gptq": _gptq,
    "modelopt": _modelopt,
    "modelopt_fp4": _modelopt,
    "modelopt_mixed": _modelopt,
    "modelopt_mxfp8": _modelopt,
    "mxfp4": lambda _: Quantization(experts=MXFP4),
    "mxfp8": lambda _: Quantization(_MODELOPT_FORMATS["MXFP8"]),
}


def read_quantization(scheme: Fields, layers: int) -> Quantization:
    """The scheme of a `quantization_config`, or of a whole hf_quant_config.json."""
    if not scheme.values:
        return Quantization()
    method = scheme.text("quant_method").lower()
    if scheme.raw("quantization") or (not method and scheme.raw("quant_algo")):
        scheme, method = scheme.section("quantization") if scheme.raw("quantization") else scheme, "modelopt"
    if method not in _METHODS:
        raise unknown(f"the quantization method {method!r}", _STATE_WEIGHTS)
    skipped = Modules(entry for key in _SKIP_KEYS for entry in scheme.items(key, math.inf))
    quantization = replace(_METHODS[method](scheme), skipped=skipped)
    matched = [skipped, *(modules for modules, _ in quantization.targeted)]
    if sum(each.steps for each in matched) * max(layers, _LEAST_LAYERS) > _MOST_MATCHING_STEPS:
        raise UnsupportedModelError(
            f"config.json has too many quantization patterns to match: state {_STATE_WEIGHTS} to go on"
        )
    for each in matched:
        _ = each.patterns  # so that a broken one is a fault of the scheme
    return quantization
