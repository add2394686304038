"""Room on the nodes that are there, and on those that a pool may add."""

from plimsoll.cluster.ledger import Claim, Ledger
from plimsoll.cluster.needs import Needs, constraints_of
from plimsoll.cluster.nodes import Pod, node_from_object
from plimsoll.cluster.pools import pool_from_spec
from plimsoll.cluster.room import Room, RoomQuery
from plimsoll.cluster.supply import pool_counts
from plimsoll.messages.rejections import rejection_words
from plimsoll.sandbox.nodes import simulated_node
from tests.manifests import pool

GPU, OWNER = "nvidia.com/gpu", ("default", "chat")


def room_query(gpus, *, used=(), max_nodes=None, selector=None, may_grow=True, **requests):
    """One node for each figure in `used`, with that many GPUs taken by others."""
    ledger, spec = Ledger(), pool("h100", maxNodes=max_nodes)["spec"]
    for index, taken in enumerate(used):
        node = node_from_object(simulated_node("h100", index))
        ledger.set_node(node.name, node)
        ledger.set_pod(node.name, Pod(node.name, node.name, {GPU: taken}))
    pod = {"nodeSelector": spec["nodeSelector"] | (selector or {}), "tolerations": [{"operator": "Exists"}]}
    needs = Needs({GPU: gpus, **requests}, constraints_of(pod))
    return RoomQuery(ledger, OWNER, "new", pool_from_spec("h100", spec), needs, may_grow)


def test_scattered_gpus_are_no_room():
    wide = room_query(4, used=(7, 7, 7, 7))
    assert wide.room(1) == Room(0)
    assert rejection_words(wide.shortage()) == "4 GPUs free, at most 1 on one node"


def test_cpus_limit_replicas_too():
    hungry = room_query(1, used=(0,), cpu=100_000)
    assert hungry.room(8) == Room(2)
    assert "a replica requests 100 CPUs" in rejection_words(hungry.shortage())


def test_the_owners_old_shape_is_room_only_once_it_goes():
    new = room_query(8, used=(0,))
    new.ledger.set_pod("old", Pod("old", "sim-h100-0", {GPU: 2}, False, OWNER, "old"))
    assert (new.room(1), new.room_beside_others(1)) == (Room(1), Room(0))
    assert rejection_words(new.shortage()).startswith("8 GPUs free (counting this deployment's own)")


def test_its_own_booking_does_not_stand_in_its_way():
    own = room_query(8, used=(0,))
    own.ledger.book(OWNER, {"new": Claim(own.needs, 1, "h100")})
    assert own.room(1) == Room(1)


def test_a_pool_grows_by_whole_nodes_up_to_max_nodes():
    assert room_query(4, used=(4,), max_nodes=3).room(9) == Room(
        present=1, added=4, nodes_to_add=2, added_pods=4
    )
    assert room_query(4, used=(4,), max_nodes=3, may_grow=False).room(9) == Room(1)


def test_a_node_that_another_resource_waits_for_is_shared_and_counted_once():
    late = room_query(2, max_nodes=1)
    late.ledger.book(("default", "early"), {"its": Claim(room_query(4).needs, 1, "h100")})
    assert late.room(3) == Room(present=0, coming=2)
    counts = pool_counts(late.ledger, late.pool, late.needs.constraints)
    assert (counts.wanted_gpus, counts.wanted_nodes) == (4, 1)


def test_no_node_is_added_for_a_pod_that_it_would_not_take():
    tied = room_query(8, used=(8,), max_nodes=3, selector={"kubernetes.io/hostname": "sim-h100-0"})
    for each in (tied, room_query(1, used=(0,), max_nodes=3, cpu=999_000)):
        assert each.room(1) == Room(0)
        assert "a new node would not take the pod either" in rejection_words(each.shortage())
