"""Images: their tokens, the encoder's time and its memory."""

import json
from dataclasses import replace

import pytest

from plimsoll.models.sources import ModelQuery, resolve_locally
from plimsoll.sizing.architecture.reading import shape_from_config
from plimsoll.sizing.architecture.towers import WRAPPERS
from plimsoll.sizing.architecture.vision import VISIONS, encoder_of
from plimsoll.sizing.hardware.gpus import find_gpu
from plimsoll.sizing.images import as_declared, cut_image, with_image_tokens
from plimsoll.sizing.memory.overhead import encoder_cache_bytes
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.encoder import encoder_cost
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.traffic import SLO, Images, Load, RequestClass
from plimsoll.sizing.trust import extrapolations
from plimsoll.vllm.engine_args import media_of, replica_from_flags
from plimsoll.vllm.flags import read_flags
from tests.sizing.model_configs import LLAMA_8B, SHARED

SIZES = ((20, 30), (224, 224), (640, 480), (1024, 768), (1920, 1080), (600, 3000), (5000, 4000))
# Printed by tools/image_tokens.py, with Transformers 5.25.1. Those with rows or tiles include their markers.
PROCESSORS = {
    "qwen2_5_vl": (6, 64, 391, 999, 2691, 2247, 16302),
    "qwen3_vl": (70, 64, 300, 768, 2040, 1786, 16302),
    "glm4v": (12, 64, 391, 999, 2691, 2247, 6090),
    "minimax_m3_vl": (6, 64, 391, 540, 576, 530, 546),
    "kimi_k25": (2, 64, 414, 1036, 2691, 2376, 4176),
    "gemma4": (260, 256, 266, 266, 264, 259, 252),
    "mistral3": (4, 72, 432, 1064, 1736, 660, 2464),
    "llama4": (147, 147, 727, 1887, 2322, 2467, 2467),
    "internvl": (1792, 256, 3328, 3328, 2304, 1536, 3328),
}
QWEN, QWEN_2_5 = "Qwen/Qwen3-VL-8B-Instruct", "Qwen/Qwen2.5-VL-7B-Instruct"
PHOTO = Images(1, 1024, 768)
PHOTOS = RequestClass(200, 100, images=Images(2, 1024, 768))


def served(name=QWEN, *args):
    flags = read_flags(
        ["--max-model-len=32768", "--max-num-batched-tokens=8192", "--max-num-seqs=256", *args]
    )
    return replica_from_flags(resolve_locally(ModelQuery(name)).shape, find_gpu("h100"), flags, (0, 35, 0))


def counted(replica, requests):
    return with_image_tokens((requests,), replica.model, replica.engine.media)


@pytest.mark.parametrize("family", PROCESSORS)
def test_tokens_are_those_of_the_real_processor(family):
    cuts = [VISIONS[family].rule.cut(*size) for size in SIZES]
    with_markers = family in ("mistral3", "llama4")
    assert tuple(cut.tokens + cut.markers * with_markers for cut in cuts) == PROCESSORS[family]


@pytest.mark.parametrize("family", sorted(VISIONS))
def test_a_shape_alone_gives_its_familys_rule(family):
    text = LLAMA_8B | {"model_type": "llama"}
    shape = shape_from_config(
        {"model_type": family, "text_config": text, "vision_config": {"patch_size": 14}}
    )
    assert encoder_of(replace(shape, family=WRAPPERS[family].text_family)).vision == VISIONS[family]


def test_published_configs_give_their_rule_and_their_layers():
    configs = [json.loads(each.read_text()) for each in sorted(SHARED.glob("model-configs/*.json"))]
    if not configs:
        pytest.skip("no published configs here")
    with_vision = [each for each in configs if each.get("vision_config")]
    assert len(with_vision) > 20
    for config in with_vision:
        encoder, vision = encoder_of(shape_from_config(config)), config["vision_config"]
        layers = next(
            vision[key] for key in ("depth", "vt_num_hidden_layers", "num_hidden_layers") if key in vision
        )
        assert (encoder.vision, encoder.layers) == (VISIONS[config["model_type"]], layers)


@pytest.mark.parametrize(
    ("family", "settings", "tokens"),
    [
        ("qwen3_vl", '{"max_pixels": 262144}', 18 * 13),
        ("qwen3_vl", '{"size": {"longest_edge": 262144, "shortest_edge": 4096}}', 18 * 13),
        ("qwen3_vl", '{"max_soft_tokens": 70}', 32 * 24),
        ("gemma4", '{"max_soft_tokens": 70}', 9 * 7),
        ("internvl", '{"max_dynamic_patch": 1}', 256),
    ],
)
def test_processor_settings_count(family, settings, tokens):
    media = media_of(read_flags(["--mm-processor-kwargs", settings]))
    assert cut_image(VISIONS[family].rule, media, 1024, 768).tokens == tokens


def test_images_join_the_prompt_once_and_neither_vary_nor_are_shared():
    declared = replace(PHOTOS, spread=0.5, shared_prefix=0.5)
    (requests,) = counted(served(), declared)
    assert requests.input_tokens == 200 + 2 * 770
    assert requests.input_tokens * requests.shared_prefix == pytest.approx(100)
    assert requests.longest_tokens == 450 + 2 * 770
    assert counted(served(), requests) == (requests,)
    back = as_declared(requests)
    assert (back.input_tokens, back.images, back.shared_prefix) == (200, declared.images, pytest.approx(0.5))


def test_the_encoders_flops_are_its_matrices_and_its_attention():
    # 3,072 patches through 27 layers of width 1,152 and 4,304; 768 tokens through four mergers.
    matrices = 3072 * 27 * (4 * 1152 + 2 * 4304) * 1152 + 768 * 4 * 4608 * (4608 + 4096)
    attention = 27 * 2 * 3072**2 * 1152
    assert encoder_cost(served(), PHOTO).flops == pytest.approx(2 * (matrices + attention), rel=0.01)


def test_attention_grows_with_the_square_of_an_image_unless_it_has_windows():
    def one_over_many(name):
        one, many = (
            encoder_cost(served(name), each) for each in (Images(1, 3584, 3584), Images(16, 896, 896))
        )
        return one.seconds / many.seconds

    assert one_over_many(QWEN) > 4
    assert 1.2 < one_over_many(QWEN_2_5) < 3


def test_tensor_parallelism_splits_an_image_and_data_mode_deals_out_whole_ones():
    alone, split, dealt = served(), served(QWEN, "-tp=4"), served(QWEN, "-tp=4", "--mm-encoder-tp-mode=data")
    one, eight = Images(1, 2048, 2048), Images(8, 2048, 2048)
    seconds = lambda replica, images: encoder_cost(replica, images).seconds  # noqa: E731
    assert seconds(alone, one) / 4 < seconds(split, one) < seconds(alone, one) / 2
    assert seconds(dealt, one) == pytest.approx(seconds(alone, one), rel=0.05)
    assert seconds(alone, eight) / 4 < seconds(dealt, eight) < seconds(split, eight)
    gemma = ("google/gemma-3-27b-it", "-tp=4")  # vLLM has no data mode for it
    assert seconds(served(*gemma, "--mm-encoder-tp-mode=data"), eight) == seconds(served(*gemma), eight)


def test_kimi_deals_out_whole_images_where_its_heads_do_not_divide():
    flops = {tp: encoder_cost(served("moonshotai/Kimi-K3", f"-tp={tp}"), PHOTO).flops for tp in (1, 4, 8)}
    assert flops[1] == 4 * flops[4] == flops[8]


def test_the_encoder_delays_the_first_token_and_the_others_and_lowers_capacity():
    replica = served()
    mix = counted(replica, PHOTOS)
    text = (replace(mix[0], images=None),)
    lone, lone_text = (predict(replica, each, Load("concurrency", 1)) for each in (mix, text))
    encoder_seconds = encoder_cost(replica, PHOTOS.images).seconds
    assert lone.ttft_mean_seconds - lone_text.ttft_mean_seconds == pytest.approx(encoder_seconds, rel=0.01)
    busy, busy_text = (predict(replica, each, Load("rate", 5)) for each in (mix, text))
    assert busy.tpot_mean_seconds > 1.1 * busy_text.tpot_mean_seconds
    assert capacity(replica, mix, SLO(), "rate").load < 0.9 * capacity(replica, text, SLO(), "rate").load
    assert extrapolations(replica, mix) == (*extrapolations(replica, text), "no measured runs with images")


def test_the_encoders_cache_holds_a_step_or_the_largest_input():
    token_bytes = 4 * 4096 * 2  # with its three side outputs
    assert encoder_cache_bytes(served()) == 16384 * token_bytes
    assert encoder_cache_bytes(served(QWEN, "--max-num-batched-tokens=32768")) == 32768 * token_bytes
    assert encoder_cache_bytes(served(QWEN, "--language-model-only")) == 0
