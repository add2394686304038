"""The election and the client's guards, against a Lease in memory and a clock that the test turns."""

import asyncio
import copy
import os
from pathlib import Path

import pytest

from plimsoll.controller.leadership import Election, LeaseSettings
from plimsoll.kube.client import ApiError, Client
from tests.controller.kubeconfig import use_server


class Server:
    """One Lease, with the API server's compare-and-swap."""

    def __init__(self):
        self.lease, self.now, self.reply_seconds, self._version = None, 0.0, 0.0, 0

    def election(self, identity):
        return Election(self, LeaseSettings("default", identity), lambda: self.now)

    async def get(self, _path):
        lease = copy.deepcopy(self.lease)
        await asyncio.sleep(0)
        return lease

    async def request(self, _method, _path, body):
        if body["metadata"].get("resourceVersion") != (
            self.lease and self.lease["metadata"]["resourceVersion"]
        ):
            raise ApiError(409, "conflict")
        self._version += 1
        self.lease = body | {"metadata": {"resourceVersion": str(self._version)}}
        self.now += self.reply_seconds
        return copy.deepcopy(self.lease)


def attempt(*elections, may_take=True):
    """All at once. Returns who leads."""

    async def race():
        await asyncio.gather(*(each._try(1, may_take=may_take) for each in elections))

    asyncio.run(race())
    return [each.leads() for each in elections]


def test_one_contender_wins_and_stops_before_another_may_start():
    server = Server()
    first, second, third = map(server.election, "abc")
    assert attempt(first, second, third) == [True, False, False]
    assert attempt(second, third) == [False, False]
    server.now = 10
    assert not first.leads()
    server.now = 14.9
    assert attempt(second, third) == [False, False]
    server.now = 15
    assert attempt(second, third, first) == [True, False, False]
    assert server.lease["spec"]["leaseTransitions"] == 1


def test_a_slow_reply_does_not_lengthen_the_lead():
    server = Server()
    server.reply_seconds = 10
    assert attempt(server.election("a")) == [False]


def test_a_newcomer_waits_by_its_own_clock_for_the_holder_s_duration():
    server = Server()
    attempt(server.election("a"))
    server.lease["spec"] |= {"renewTime": "1999-01-01T00:00:00.000000Z", "leaseDurationSeconds": 60}
    newcomer = server.election("b")
    for server.now, leads in ((1000, False), (1059, False), (1060, True)):
        assert attempt(newcomer) == [leads]


def test_a_deleted_lease_is_made_again_by_its_holder_only():
    server = Server()
    leader, standby = map(server.election, "ab")
    attempt(leader)
    attempt(standby)
    server.lease = None
    assert attempt(standby, leader) == [False, True]


def test_a_lease_that_passed_through_other_hands_ends_the_spell():
    server = Server()
    leader = server.election("a")
    attempt(leader)
    server.lease = {"metadata": {"resourceVersion": "99"}, "spec": {"holderIdentity": ""}}
    assert attempt(leader, may_take=False) == [False]


def test_only_the_holder_releases():
    server = Server()
    leader, standby = map(server.election, "ab")
    attempt(leader)
    asyncio.run(standby.release())
    assert attempt(standby) == [False]
    asyncio.run(leader.release())
    assert (leader.leads(), attempt(standby)) == (False, [True])


def test_a_process_that_lives_or_that_we_cannot_see_is_waited_for():
    table = Server().election(None).identity.rpartition("_")[0]
    no_such_pid = 2**30
    for holder, is_taken in (
        (f"{table}_{os.getppid()}", False),
        (f"elsewhere_{no_such_pid}", False),
        (f"{table}_{no_such_pid}", Path("/proc/self/ns/pid").exists()),
    ):
        server = Server()
        attempt(server.election(holder))
        assert attempt(server.election(None)) == [is_taken]


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_the_client_starts_no_write_without_the_lease(method, tmp_path, monkeypatch):
    connections = []

    def accept(_reader, writer):
        connections.append(writer)
        writer.close()

    async def exchange():
        async with await asyncio.start_server(accept, "127.0.0.1", 0) as server:
            use_server(server.sockets[0].getsockname()[1], tmp_path, monkeypatch)
            async with Client(may_write=lambda: False) as client:
                assert client.namespace() == "default"
                with pytest.raises(ApiError, match="Lease may have run out"):
                    await client.request(method, "/api/v1/pods", body={})
                assert not connections
                with pytest.raises(ApiError, match="did not answer"):
                    await client.request("GET", "/api/v1/pods")
                assert connections

    asyncio.run(exchange())
