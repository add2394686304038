"""Print the table in tests/sizing/test_images.py: what Transformers' processors, which vLLM calls, make of
blank images. Run it with the Python of an installed vLLM. It downloads nothing.

Each processor has its class's defaults, but for what the published preprocessor_config.json sets otherwise.
"""

import transformers as hf
from PIL import Image

SIZES = ((20, 30), (224, 224), (640, 480), (1024, 768), (1920, 1080), (600, 3000), (5000, 4000))


def merged(output):
    """Four patches make a token."""
    return int(output["image_grid_thw"].prod()) // 4


def pixtral(side):
    """Each row of tokens ends with a break."""
    return lambda output: int(output["image_sizes"][0][0] // side * (output["image_sizes"][0][1] // side + 1))


def llama4(output):
    """Counted in the text that stands for the image."""
    return hf.Llama4Processor._prompt_split_image(None, output["aspect_ratios"][0], 144).count("<|")


def bounds(least, most):
    """In pixels."""
    return {"shortest_edge": least, "longest_edge": most}


PROCESSORS = {
    "qwen2_5_vl": ("Qwen2VL", {"size": bounds(3136, 12845056)}, merged),
    "qwen3_vl": ("Qwen2VL", {"size": bounds(65536, 16777216), "patch_size": 16}, merged),
    "glm4v": ("Glm4v", {"size": bounds(12544, 9633792)}, merged),
    "minimax_m3_vl": ("MiniMaxM3VL", {}, merged),
    "kimi_k25": ("Kimi_K25", {}, merged),
    "gemma4": ("Gemma4", {}, lambda output: int(output["num_soft_tokens_per_image"][0])),
    "mistral3": ("Pixtral", {"size": {"longest_edge": 1540}, "patch_size": 28}, pixtral(28)),
    "llama4": ("Llama4", {}, llama4),
    "internvl": (
        "GotOcr2",
        {"size": {"height": 448, "width": 448}, "crop_to_patches": True},
        lambda output: 256 * len(output["pixel_values"]),
    ),
}

if __name__ == "__main__":
    for family, (name, settings, tokens) in PROCESSORS.items():
        known = {each.lower().replace("_", ""): each for each in dir(hf)}
        processor = getattr(hf, known[f"{name}ImageProcessor".lower().replace("_", "")])(**settings)
        outputs = (processor(images=[Image.new("RGB", size)], return_tensors="pt") for size in SIZES)
        print(f'    "{family}": {tuple(map(tokens, outputs))},', flush=True)
