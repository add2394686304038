"""The ledger, changed a step at a time, against a recount from scratch."""

from collections import Counter
from random import Random

import pytest

from plimsoll.cluster.ledger import Claim, Ledger
from plimsoll.cluster.needs import Constraints, Needs
from plimsoll.cluster.nodes import Node, Pod

GPU = "nvidia.com/gpu"
OWNERS = [("default", name) for name in "abc"]
SIZES = dict(zip(OWNERS, (1, 4, 8), strict=True))


def node(name, gpus=8, **more):
    return Node(name, {}, {GPU: gpus}, **more)


def claim(gpus, count=1, rank=(0, "")):
    return {"shape": Claim(Needs({GPU: gpus}), count, "pool", rank)}


def ledger_of(*names):
    ledger = Ledger()
    for name in names:
        ledger.set_node(name, node(name))
    return ledger


def free(ledger):
    return {name: ledger.free(each, GPU, {}) for name, each in ledger.nodes.items()}


@pytest.mark.parametrize("seed", range(20))
def test_it_agrees_with_a_recount_after_any_changes(seed):
    random, ledger = Random(seed), Ledger()
    nodes, pods, wanted = {}, {}, {}
    for _ in range(300):
        name, owner, uid = f"n{random.randrange(4)}", random.choice(OWNERS), f"p{random.randrange(8)}"
        match random.randrange(6):
            case 0:
                nodes[name] = random.choice((None, node(name), node(name), node(name, problem="cordoned")))
                ledger.set_node(name, nodes[name])
            case 1:
                wanted[owner] = random.randrange(4)
                ledger.book(owner, claim(SIZES[owner], wanted[owner]) if wanted[owner] else {})
            case change:
                ours = Pod(uid, random.choice((name, None)), {GPU: SIZES[owner]}, False, owner, "shape")
                pods[uid] = {2: ours, 3: Pod(uid, name, {GPU: random.choice((1, 3))})}.get(change)
                ledger.set_pod(uid, pods[uid])
        if random.random() < 0.5:
            continue
        bound = [pod for pod in pods.values() if pod and nodes.get(pod.node)]
        left = Counter({name: 8 for name, each in nodes.items() if each})
        for pod in bound:
            left[pod.node] -= pod.resources[GPU]
        seats = {owner: ledger.seats_of(owner) for owner in OWNERS}
        for name in left:
            seated = sum(each[name][GPU] for each in seats.values() if name in each)
            left[name] -= seated
            assert not seated or (left[name] >= 0 and not nodes[name].problem), "a seat is overbooked"
        assert free(ledger) == {name: max(0, gpus) for name, gpus in left.items()}
        unseated = {claim.needs.gpus: count for claim, count in ledger.unseated("pool")}
        for owner, size in SIZES.items():
            lacking = max(0, wanted.get(owner, 0) - sum(pod.owner == owner for pod in bound))
            assert sum(each[GPU] for each in seats[owner].values()) // size + unseated.get(size, 0) == lacking
            has_room = any(gpus >= size and not nodes[name].problem for name, gpus in left.items())
            assert not (has_room and size in unseated), "a pod that fits has no seat"


def test_seats_go_on_the_fullest_node_that_holds_them():
    ledger = ledger_of("empty", "half", "nearly-full")
    ledger.set_pod("1", Pod("1", "half", {GPU: 4}))
    ledger.set_pod("2", Pod("2", "nearly-full", {GPU: 7}))
    ledger.book(OWNERS[0], claim(2))
    assert free(ledger) == {"empty": 8, "half": 2, "nearly-full": 1}


def test_new_room_goes_by_priority_then_age():
    ledger = ledger_of()
    for owner, rank in zip(OWNERS, ((0, "2026-02"), (0, "2026-01"), (-10, "2026-03")), strict=True):
        ledger.book(owner, claim(8, rank=rank))
    for name, owner in zip("xyz", reversed(OWNERS), strict=True):
        ledger.set_node(name, node(name))
        assert list(ledger.seats_of(owner)) == [name]


def test_what_a_stopping_pod_holds_is_kept_for_its_replacement():
    ledger = ledger_of("x")
    ledger.book(OWNERS[0], claim(8))
    ledger.set_pod("old", Pod("old", "x", {GPU: 8}, True, OWNERS[0], "shape"))
    assert not ledger.unseated("pool")
    ledger.set_pod("old", None)
    assert free(ledger) == {"x": 0}


def test_a_waiting_pod_of_somebody_else_holds_gpus_until_it_goes():
    ledger = ledger_of("x")
    ledger.set_pod("job", Pod("job", None, {GPU: 6}, constraints=Constraints()))
    assert free(ledger) == {"x": 2}
    before = ledger.room_changes
    ledger.set_pod("job", None)
    assert free(ledger) == {"x": 8}
    assert ledger.room_changes > before


def test_nothing_is_kept_of_nodes_that_have_gone():
    ledger = ledger_of()
    ledger.book(OWNERS[0], claim(4))
    for name in map(str, range(50)):
        ledger.set_node(name, node(name))
        ledger.set_pod(name, Pod(name, name, {GPU: 1}))
        assert free(ledger) == {name: 3}
        ledger.set_node(name, None)
        ledger.set_pod(name, None)
    assert [(claim.needs.gpus, count) for claim, count in ledger.unseated("pool")] == [(4, 1)]
    assert not any(isinstance(held, dict) and held.keys() & {"0", "49"} for held in vars(ledger).values())
