"""How a matrix is stored."""

from dataclasses import dataclass
from typing import Literal

WeightDtype = Literal["bf16", "fp32", "fp8", "int8", "int4", "mxfp4", "nvfp4"]

KV_VALUE_BYTES = {"fp32": 4, "bf16": 2, "fp8": 1}


@dataclass(frozen=True, slots=True)
class Format:
    """A storage format. FP16 counts as bf16: the same size and speed."""

    dtype: WeightDtype = "bf16"
    bits: float = 16.0  # per weight, with its share of scales and zero points
    activation_bits: int = 16  # 16 where only weights are quantized, so the arithmetic stays BF16
    group: int = 0  # inputs that share a scale; 0 is a whole row or tensor
    block: int = 0  # outputs that share a scale, in block-scaled FP8

    @property
    def has_zero_points(self) -> bool:
        """Whether each group of integers has an offset beside its 16-bit scale."""
        return self.dtype.startswith("int") and self.group >= 32 and self.bits % 1 > 16 / self.group


BF16 = Format()
FP32 = Format("fp32", 32.0, 32)
FP8 = Format("fp8", 8.0, 8)
INT8 = Format("int8", 8.0, 8)
INT4 = Format("int4", 4 + (16 + 4) / 128)  # a 16-bit scale and a 4-bit zero point for 128 weights
MXFP4 = Format("mxfp4", 4 + 8 / 32, 16, 32)
NVFP4 = Format("nvfp4", 4 + 8 / 16, 4, 16)

# What a dtype's name means when nothing more is known.
USUAL_FORMATS: dict[str, Format] = {each.dtype: each for each in (BF16, FP32, FP8, INT8, INT4, MXFP4, NVFP4)}
