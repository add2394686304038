"""What limits on images, video and audio leave of a multimodal model's encoders."""

from dataclasses import dataclass, replace
from functools import lru_cache

from plimsoll.sizing.architecture.layers import Tower
from plimsoll.sizing.architecture.model import ModelShape

MOST_IMAGES = 999  # vLLM's limit for a prompt, unless it is told another
_SKIPS_TOWERS = (0, 15, 0)  # earlier releases may load a tower that nothing can reach
# Language models whose multimodal wrappers take no video.
_IMAGES_ONLY = frozenset({"gemma3_text", "llama", "llama4_text", "ministral3", "mistral", "mistral4", "phi3"})
_GEMMA4_IMAGE_TOKENS = 280
_GEMMA4_FRAME_TOKENS = 78


@dataclass(frozen=True, slots=True)
class Media:
    """What the flags say of multimodal inputs."""

    off: frozenset[str] = frozenset()  # modalities of which a prompt may have none
    image_tokens: int | None = None  # of the largest image; None: the processor's default
    video_frames: int | None = None
    whole_items: bool = False  # an item may not be split between steps
    most_images: int = MOST_IMAGES  # in a prompt
    processor_settings: tuple[tuple[str, int], ...] = ()  # the numbers in --mm-processor-kwargs
    encoder_data_parallel: bool = False  # the GPUs of a replica are dealt whole images


@lru_cache(maxsize=1024)
def towers_in_use(model: ModelShape, media: Media, version: tuple[int, int, int]) -> tuple[Tower, ...]:
    """A tower is left out when all its modalities are off."""
    found = []
    for tower in model.towers:
        items = [
            tokens for kind, tokens in _item_tokens(model, tower, media).items() if kind not in media.off
        ]
        if items or version < _SKIPS_TOWERS:
            found.append(replace(tower, max_item_tokens=max(items, default=0)))
    return tuple(found)


def _item_tokens(model: ModelShape, tower: Tower, media: Media) -> dict[str, int]:
    largest = tower.max_item_tokens
    if tower.kind == "audio":
        return {"audio": largest}
    if model.family == "gemma4_text":
        video = min(largest, _GEMMA4_FRAME_TOKENS * (media.video_frames or largest))
        return {"image": media.image_tokens or _GEMMA4_IMAGE_TOKENS, "video": video}
    if model.family in _IMAGES_ONLY:
        return {"image": max(largest, media.image_tokens or 0)}
    return {"image": media.image_tokens or largest, "video": largest}
