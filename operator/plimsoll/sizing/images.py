"""A request's images, counted into its prompt."""

from dataclasses import replace
from functools import lru_cache

from plimsoll.sizing.architecture.image_rules import Cut, ImageRule
from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.sizing.architecture.vision import encoder_of
from plimsoll.sizing.media import Media
from plimsoll.sizing.traffic import Mix, RequestClass


@lru_cache(maxsize=1024)
def cut_image(rule: ImageRule, media: Media, width: int, height: int) -> Cut:
    """By the family's rule, with the processor's settings that the flags change."""
    stated = dict(media.processor_settings)
    changes = {field: stated[key] for key, field in rule.settings.items() if key in stated}
    return replace(rule, **changes).cut(width, height)  # type: ignore[arg-type]


def with_image_tokens(mix: Mix, model: ModelShape, media: Media) -> Mix:
    """From prompts of text alone to prompts as vLLM counts them. A model with no encoder sees no images."""
    return tuple(_counted(each, model, media) for each in mix)


def _counted(requests: RequestClass, model: ModelShape, media: Media) -> RequestClass:
    images = requests.images
    if images is None or images.tokens_each:
        return requests
    if (encoder := encoder_of(model)) is None:
        return replace(requests, images=None)
    cut = cut_image(encoder.vision.rule, media, images.width, images.height)
    images = replace(images, tokens_each=cut.tokens + cut.markers)
    tokens = requests.input_tokens + images.count * images.tokens_each
    # Only text is declared as shared: each request brings images of its own.
    shared = requests.shared_prefix * requests.input_tokens / tokens
    return replace(requests, input_tokens=tokens, shared_prefix=shared, images=images)


def as_declared(requests: RequestClass) -> RequestClass:
    """The reverse. A prompt that was seen to be shorter than its images keeps those that it has room for."""
    images = requests.images
    if images is None or not images.tokens_each:
        return requests
    count = min(images.count, (requests.input_tokens - 1) // images.tokens_each)
    text = requests.input_tokens - count * images.tokens_each
    return replace(
        requests,
        input_tokens=text,
        shared_prefix=min(0.99, requests.shared_prefix * requests.input_tokens / text),
        images=replace(images, count=count, tokens_each=0) if count else None,
    )
