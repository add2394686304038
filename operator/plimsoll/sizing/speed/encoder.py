"""The time of an image encoder. It runs ahead of the language model in a step, which waits for it.

Its kernels are taken to reach what the language model's do. No measured run has images.
"""

import math

from plimsoll.sizing.architecture.vision import encoder_of
from plimsoll.sizing.images import cut_image
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.constants import CALIBRATION, Calibration
from plimsoll.sizing.speed.kernels import is_pcie_card, kernels_for
from plimsoll.sizing.speed.links import all_reduce_seconds
from plimsoll.sizing.speed.step import Cost
from plimsoll.sizing.traffic import Images

_INNER_PASSES = 4  # the MLP's inner values are written, activated in a kernel of their own, and read
_NARROW_HEADS = 1.4  # as for the language model's attention, at the usual head size of 72


def encoder_cost(replica: Replica, images: Images, fit: Calibration = CALIBRATION) -> Cost:
    """One request's images, on the GPU that has most to do."""
    if (encoder := encoder_of(replica.model)) is None:
        return Cost(0.0, 0.0, 0.0)
    tower, vision, gpu, media = encoder.tower, encoder.vision, replica.gpu, replica.engine.media
    cut, tp = cut_image(vision.rule, media, images.width, images.height), replica.tensor_parallel
    # GPUs either split each matrix, or are dealt whole tiles, or all do the same work.
    is_dealt = (media.encoder_data_parallel and vision.data_parallel) or vision.heads % tp != 0
    ways = tp if encoder.sharded and not is_dealt else 1
    tiles = math.ceil(images.count * cut.tiles / (tp if is_dealt else 1))
    tokens = tiles * cut.tokens / cut.tiles
    patches = tokens * tower.patches_per_token

    merged_parameters = tower.parameters - encoder.patch_parameters
    matrix_flops = 2 * (patches * encoder.patch_parameters + tokens * merged_parameters) / ways
    seen = patches / tiles  # every patch attends to its whole tile, with no causal half to skip
    seen += vision.windowed_share * (min(seen, vision.window_patches) - seen)
    width = vision.attention_size or tower.hidden_size
    attention_flops = 4 * encoder.layers * patches * seen * width / ways
    values = fit.activation_passes * tower.hidden_size + _INNER_PASSES * tower.intermediate_size / ways
    moved_bytes = 2 * (tower.parameters / ways + encoder.layers * patches * values)

    kernels = kernels_for(gpu)
    peak = gpu.bf16_flops * (fit.card_flops_scale if is_pcie_card(gpu) else 1.0)
    seconds = (
        matrix_flops / (peak * kernels.gemm_flops * fit.gemm_flops_scale)
        + attention_flops * _NARROW_HEADS / (peak * kernels.prefill_attention_flops)
        + moved_bytes / gpu.bandwidth_bytes_per_second
    )
    if ways > 1:
        seconds += 2 * encoder.layers * all_reduce_seconds(replica, 2 * patches * tower.hidden_size, fit)
    elif is_dealt and tp > 1:  # gathering the results moves half of what reducing them would
        outputs = tp * tokens * replica.model.hidden_size * (1 + tower.side_outputs)
        seconds += all_reduce_seconds(replica, outputs, fit)
    launching = encoder.layers * fit.eager_layer_seconds  # no CUDA graph holds it
    return Cost(max(seconds, launching), moved_bytes, matrix_flops + attention_flops)
