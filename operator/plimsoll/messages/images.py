"""Images that cannot be served, and those that are not counted."""

from collections.abc import Iterator

from plimsoll.sizing.architecture.image_rules import PixelBounds
from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.sizing.architecture.vision import encoder_of
from plimsoll.sizing.replica import Engine, Replica
from plimsoll.sizing.traffic import Images, Mix, RequestClass


def why_refused(images: Images, model: ModelShape, engine: Engine) -> str | None:
    """Why vLLM would turn every such request away."""
    encoder, most = encoder_of(model), engine.media.most_images
    if encoder is None:
        lack = "has no image encoder" if model.understood else "has no image encoder that we know of"
        return f"this model ({model.family}) {lack}: leave the images out, or use a vision model"
    if engine.text_only:
        return "--language-model-only turns images off: remove that flag, or leave the images out"
    if images.count > most:
        return (
            f"--limit-mm-per-prompt lets a request have {most:,} image{'s' * (most != 1)}, and these have "
            f"{images.count:,}: raise its image limit, or send fewer"
        )
    short, long = sorted((images.width, images.height))
    if isinstance(rule := encoder.vision.rule, PixelBounds) and long > short * rule.most_aspect_ratio:
        return (
            f"this model takes no image with one edge over {rule.most_aspect_ratio} times the other: "
            f"check the width of {images.width:,} and the height of {images.height:,}"
        )
    return None


def images_in_length(requests: RequestClass) -> str:
    """To follow the length of a request that is too long."""
    return f" ({requests.image_tokens:,} of them for images)" if requests.images else ""


def fewer_image_tokens(requests: RequestClass) -> str:
    """One more way to shorten it."""
    return ", send fewer or smaller images" if requests.images else ""


def image_cautions(replica: Replica, mix: Mix, option: str) -> Iterator[str]:
    """`option` is where the reader declares images."""
    engine = replica.engine
    if engine.text_only or not engine.media.most_images or not (encoder := encoder_of(replica.model)):
        return
    if not any(each.images for each in mix):
        yield f"images are not counted: if requests carry any, declare them in {option}"
    elif not encoder.is_known:
        largest = encoder.tower.max_item_tokens
        yield (
            f"this model's tokens per image are unknown, so each image counts as the maximum: {largest:,} "
            "tokens"
        )
