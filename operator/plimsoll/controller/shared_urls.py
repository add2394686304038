"""Keeps a namespace's shared URLs, which belong to no one resource."""

from plimsoll.api.resource import Key, Resource
from plimsoll.controller.cache.cluster import Cache
from plimsoll.controller.lookups import RETRY_SECONDS
from plimsoll.controller.writer import RejectedError, Writer
from plimsoll.rollout.policy import Policy


async def keep_shared_urls(key: Key, cache: Cache, writer: Writer, policy: Policy) -> float | None:
    """Returns the seconds after which to try again, if the API server refused something."""
    urls, refusal = cache.sharing.urls(key[0]), None
    try:
        await writer.keep(Resource(*key, None), [each for url in urls for each in url.objects(policy)])
    except RejectedError as error:
        refusal = str(error)
    cache.look_again(cache.sharing.note(key[0], refusal))
    return RETRY_SECONDS if refusal else None
