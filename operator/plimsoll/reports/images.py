"""The line that `estimate` and `explain` give to a request's images."""

from plimsoll.explanation.model import ImageLoad
from plimsoll.messages.figures import time_words
from plimsoll.reports.model import Fact


def images_fact(images: ImageLoad, share: float = 1.0) -> Fact:
    """`share` is the part of all requests that carry them."""
    where = "a request" if share == 1 else f"{share:.0%} of requests"
    words = f"{images.count:,} of {images.width}×{images.height} in {where}"
    if images.tokens:
        words += f": {images.tokens:,} tokens"
    if images.encoder_ms:
        words += f"; the encoder takes {time_words(images.encoder_ms)} and {images.encoder_gib:.1f} GiB"
    return Fact("Images", words)
