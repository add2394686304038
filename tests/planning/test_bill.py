"""The bill adds up to what the provider charges, whoever holds the GPUs."""

import math
from collections import Counter
from random import Random

import pytest

from plimsoll.cluster.ledger import Claim, Ledger
from plimsoll.cluster.needs import Needs
from plimsoll.cluster.nodes import Pod, node_from_object
from plimsoll.cluster.pools import discovered_pools, pool_from_spec
from plimsoll.cluster.view import ClusterView
from plimsoll.fleet.bill import bill_of, held_by
from plimsoll.fleet.statement import by_owner, by_pool
from tests.planning.scenes import node

GPU, SEVENTH, HALF = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
SHARES = {GPU: 1, SEVENTH: 1 / 7, HALF: 1 / 2}
CHAT = ("team", "chat")


class Scene:
    def __init__(self):
        self.ledger, self.pools, self.holdings = Ledger(), {}, {}

    def pool(self, name="a", price=1, **spec):
        spec = {"gpu": "h100", "nodeSelector": {"pool": name}, "pricePerGPUHour": price} | spec
        self.pools[name] = pool_from_spec(name, spec)

    def node(self, pool="a", offers=None, state=None, labels=None):
        body = node(name := f"n{len(self.ledger.nodes)}", labels={"pool": pool} | (labels or {}))
        body["status"]["allocatable"] = {GPU: 8} if offers is None else offers
        body["status"]["conditions"] = [{"type": "Ready", "status": str(state != "NotReady")}]
        body["spec"] = {"unschedulable": state == "cordoned"}
        self.ledger.set_node(name, node_from_object(body))
        return name

    def pod(self, on, count, resource=GPU, owner=None):
        uid = f"p{len(list(self.ledger.pods()))}"
        self.ledger.set_pod(uid, Pod(uid, on, {resource: count}, owner=owner))

    def plan(self, key, pool, gpus):
        self.holdings.setdefault(key, Counter())[pool] += gpus * self.pools[pool].price_per_gpu_hour

    def waiting(self, key, pool, pods):
        """They fit on no node that is there."""
        nowhere = pool_from_spec("none", {"gpu": "h100", "nodeSelector": {"pool": "none"}}).membership
        self.ledger.book(key, {"w": Claim(Needs({GPU: 1}, nowhere), pods, pool)})
        self.plan(key, pool, pods)

    def bill(self, **view):
        return bill_of(ClusterView(list(self.pools.values()), self.ledger, **view), self.holdings)


def random_scene(random):
    """With each pool's charge, its reservation, and what each namespace and all pods hold, counted aside."""
    scene, charged, reserved, held, busy = Scene(), {}, {}, Counter(), Counter()
    for name in "abc"[: random.randint(1, 3)]:
        price, size, nodes = (
            random.choice((0, 0.7, 2.1, 3.33)),
            random.choice((1, 4, 8)),
            random.randint(0, 5),
        )
        reserving = random.choice((0, 0, 1, 3, 6))
        scene.pool(name, price, gpusPerNode=size, reservedNodes=reserving, maxNodes=20)
        states = [random.choice((None, None, None, "cordoned", "NotReady")) for _ in range(nodes)]
        for state in states:
            resource = random.choice((GPU, GPU, SEVENTH, HALF))
            left = round(size / SHARES[resource])
            on = scene.node(name, {resource: left}, state)
            while left and random.random() < 0.7:
                left -= (count := random.randint(1, left))
                key = (random.choice("xy"), random.choice("pq"))
                kind = random.choice(("planned", "planned", "stranger", "orphan"))
                scene.pod(on, count, resource, {"planned": key, "orphan": ("x", "gone")}.get(kind))
                busy[name] += count * SHARES[resource] * price
                if kind == "planned":
                    scene.plan(key, name, count * SHARES[resource])
                    held[key[0]] += count * SHARES[resource] * price
        # A new node is like those that are there, and one that is NotReady may be a new one.
        is_sliced = scene.ledger.slices_on(scene.pools[name].membership)
        pods = 0 if is_sliced or "NotReady" in states else random.choice((0, 0, 1, 5, 9))
        if pods:
            scene.waiting(("z", name), name, pods)
            held["z"] += pods * price
            busy[name] += pods * price
        charged[name] = max(reserving, nodes + math.ceil(pods / size)) * size * price
        reserved[name] = reserving * size * price
    return scene, charged, reserved, held, busy


def month(cost_per_hour):
    return pytest.approx(cost_per_hour * 730, abs=0.1)


@pytest.mark.parametrize("seed", range(20))
def test_the_lines_add_up_to_what_the_provider_charges(seed):
    random = Random(seed)
    for _ in range(15):
        scene, charged, reserved, held, busy = random_scene(random)
        bill, paid, prepaid = scene.bill(), sum(charged.values()), sum(reserved.values())
        used = sum(min(reserved[name], busy[name]) for name in charged)
        pools, namespaces = by_pool(bill), by_owner(bill, "namespace", lambda key: key[0])
        for statement in (pools, namespaces, by_owner(bill, "label=a", lambda key: {"p": "v"}.get(key[1]))):
            lines = statement.lines
            assert sum(each.cost_per_month for each in lines) == month(paid)
            assert sum(each.used_per_month for each in lines) == month(used)
            assert sum(each.idle_reserved_per_month for each in lines) == month(prepaid - used)
            assert sum(each.overflow_per_month for each in lines) == month(paid - prepaid)
            assert statement.total.cost_per_month == month(paid)
        for line in pools.lines:
            assert line.cost_per_month == month(charged[line.name])
        owned = {each.name: each.cost_per_month for each in namespaces.lines if each.name}
        assert owned == {name: month(cost) for name, cost in held.items() if cost}
        assert min((amount for each in bill.charges() for amount in each[3:]), default=0) >= 0


def holders(bill):
    return {each.holder: pytest.approx(each[3:], abs=1e-4) for each in bill.charges()}


def test_holders_share_the_reservation_in_proportion():
    scene = Scene()
    scene.pool(reservedNodes=1)
    scene.pod(scene.node(), 8, owner=CHAT)
    scene.plan(CHAT, "a", 8)
    scene.pod(scene.node(state="cordoned"), 2)
    scene.node()
    assert holders(scene.bill()) == {
        "Deployment": (6.4, 0, 1.6),
        "OtherPods": (1.6, 0, 0.4),
        "UnavailableNodes": (0, 0, 6),
        "Idle": (0, 0, 8),
    }


def test_nodes_that_cannot_come_are_not_billed_and_one_that_starts_is_billed_once():
    scene = Scene()
    scene.pool(maxNodes=3)
    scene.waiting(CHAT, "a", 9)
    assert (scene.bill().per_hour, scene.bill(out_of_stock=["a"]).per_hour) == (16, 0)
    scene.node(state="NotReady")
    assert scene.bill().per_hour == 16
    scene.waiting(CHAT, "a", 90)
    assert holders(scene.bill()) == {"Deployment": (0, 0, 24)}


@pytest.mark.parametrize(
    ("spec", "offers", "gpus"),
    [
        ({}, [{GPU: 4}, {GPU: 3}, {}], 12),
        ({"gpusPerNode": 8}, [{GPU: 7}], 8),
        ({}, [{"nvidia.com/mig-4g.40gb": 8, HALF: 8}], 8),
        ({}, [{SEVENTH: 14, GPU: 2}], 4),
    ],
    ids=["size unstated", "a GPU lost", "shares over a whole", "partly sliced"],
)
def test_a_node_is_billed_for_the_gpus_that_it_has(spec, offers, gpus):
    scene = Scene()
    scene.pool(**spec)
    for each in offers:
        scene.node(offers=each)
    assert scene.bill().per_hour == gpus


def test_time_slices_are_not_gpus():
    scene = Scene()
    scene.pool(gpusPerNode=2)
    scene.pod(scene.node(offers={GPU: 8}, labels={"nvidia.com/gpu.replicas": "4"}), 2)
    assert holders(scene.bill()) == {"OtherPods": (0, 0, 0.5), "UnavailableNodes": (0, 0, 1.5)}


def test_nodes_that_form_a_pool_by_their_labels_keep_their_sizes():
    ledger = Ledger()
    for name, gpus in (("a", 8), ("b", 2)):
        ledger.set_node(name, node_from_object(node(name, "H100-SXM", gpus)))
    assert bill_of(ClusterView(discovered_pools(ledger.nodes.values()), ledger), {}).per_hour == 21


def test_a_node_is_paid_for_once_whatever_selects_it():
    scene = Scene()
    scene.pool()
    scene.pool("b", nodeSelector={"pool": "a"})
    scene.pod(scene.node(), 2, owner=CHAT)
    scene.holdings[CHAT] = {"renamed": 2}
    assert scene.bill().per_hour == 8
    scene.pools.clear()
    assert holders(scene.bill()) == {"Deployment": (0, 0, 2)}


def test_a_plan_holds_its_outgoing_groups_too():
    groups = [{"pool": "a", "costPerHour": 1}, {"pool": "b", "costPerHour": 2}]
    groups.append({"pool": "a", "costPerHour": 4, "outgoing": True})
    assert held_by({"groups": groups}) == {"a": 5, "b": 2}
    assert held_by({"pool": "a", "cost": {"perHour": 3}}) == {"a": 3}
