"""Mirrors, and the listeners that they feed, when news comes late or out of order."""

import asyncio

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from plimsoll.api.kinds import VOLUME_CLAIM
from plimsoll.controller.cache.related_objects import RelatedObjects
from plimsoll.kube.client import Client
from plimsoll.kube.list_watch import Mirror, ref_of
from tests.controller.kubeconfig import use_server


def claim(name, version, uid=None):
    metadata = {"namespace": "default", "name": name, "uid": uid or name, "resourceVersion": str(version)}
    return {"metadata": metadata, "spec": {"accessModes": ["ReadWriteOnce"]}}


class Pages:
    """Answers a list with one item a page."""

    def __init__(self, version, *items):
        self._version, self._items = version, items

    async def request(self, _method, _path, query, headers):
        index = int(query.get("continue", 0))
        more = str(index + 1) if index + 1 < len(self._items) else ""
        metadata = {"resourceVersion": str(self._version), "continue": more}
        return {"items": self._items[index : index + 1], "metadata": metadata}


def recording(client=None):
    heard = []

    def listener(ref, body):
        heard.append((ref.name, body and int(body["metadata"]["resourceVersion"])))

    return Mirror(client, VOLUME_CLAIM, listener), heard


def test_old_news_neither_overwrites_nor_resurrects():
    mirror, heard = recording()
    for version in (5, 4, 5):
        mirror.observe(claim("a", version))
    mirror.forget(ref_of(claim("a", 6)))
    mirror.observe(claim("a", 6))
    assert heard == [("a", 5), ("a", None)]


def test_a_list_drops_what_has_gone_but_not_what_was_made_after_it():
    mirror, heard = recording(Pages(10, claim("kept", 1), claim("new", 9)))
    for body in (claim("kept", 1), claim("gone", 2), claim("just-written", 11)):
        mirror.observe(body)
    heard.clear()
    assert asyncio.run(mirror.relist()) == "10"
    assert heard == [("new", 9), ("gone", None)]


def test_an_object_that_was_made_again_during_a_gap_is_kept():
    related = RelatedObjects()
    mirror = Mirror(Pages(10, claim("models", 9, "second")), VOLUME_CLAIM, related.on_claim)
    mirror.observe(claim("models", 1, "first"))
    asyncio.run(mirror.relist())
    assert related.volumes("default", ["models"]).single_node_claims == ("models",)
    mirror.forget(ref_of(claim("models", 11, "second")))
    assert related.volumes("default", ["models"]).single_node_claims == ()


def test_one_odd_object_does_not_hide_the_rest():
    related = RelatedObjects()
    odd = {"metadata": claim("odd", 1)["metadata"]}
    asyncio.run(Mirror(Pages(2, odd, claim("fine", 2)), VOLUME_CLAIM, related.on_claim).relist())
    assert related.volumes("default", ["odd", "fine"]).single_node_claims == ("fine",)


def test_a_watch_that_goes_silent_is_given_up_and_what_it_missed_is_listed(tmp_path, monkeypatch):
    monkeypatch.setattr("plimsoll.kube.list_watch._WATCH_SECONDS", 0)
    monkeypatch.setattr("plimsoll.kube.list_watch._WATCH_GRACE_SECONDS", 0.2)
    stored, problems = [claim("a", 1)], []

    async def exchange():
        async def answer(request):
            if "watch" in request.query:
                stored.clear()
                await web.StreamResponse().prepare(request)
                await asyncio.Event().wait()
            problems.append(mirror.problem)
            return web.json_response({"items": stored, "metadata": {"resourceVersion": "2"}})

        async with RawTestServer(answer) as server:
            use_server(server.port, tmp_path, monkeypatch)
            async with Client() as client:
                mirror, heard = recording(client)
                running = asyncio.create_task(mirror.run())
                for _ in range(500):
                    if len(heard) == 2:
                        break
                    await asyncio.sleep(0.01)
                running.cancel()
                return heard

    assert asyncio.run(exchange()) == [("a", 1), ("a", None)]
    assert "cannot watch persistentvolumeclaims" in problems[1]
