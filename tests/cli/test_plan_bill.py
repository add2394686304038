"""`plimsoll plan` with prepaid GPUs: the bill, the cost limit, and the fleet at another load."""

from copy import deepcopy
from random import Random

import pytest

from tests.cli.planning import planner as planner
from tests.manifests import LARGE, POOL_LABEL, infd, pool
from tests.planning.scenes import node

NODE_MONTH = 8 * 730
RESERVED = pool("h100", pricePerGPUHour=1, reservedNodes=2, maxNodes=3)


def chat(replicas, name="chat", **spec):
    return infd(name, tp=1, replicas=replicas, **spec)


def said(result):
    return " ".join(result.out.replace("\\$", "$").split())


@pytest.mark.parametrize("nodes", [0, 2])
@pytest.mark.parametrize(("replicas", "amounts"), [(3, [3, 13, 0]), (17, [16, 0, 8])])
def test_the_bill_and_the_limit_count_a_reservation_whole(planner, nodes, replicas, amounts):
    files = [RESERVED, chat(replicas), *(node(f"n{n}", labels={POOL_LABEL: "h100"}) for n in range(nodes))]
    paid = sum(amounts) * 730
    for base in (None, files):
        found = planner.plan(files, f"--max-monthly-cost={paid - 1}", base=base).json
        total = found["bill"]["total"]
        assert [total[f"{name}PerMonth"] / 730 for name in ("used", "idleReserved", "overflow")] == amounts
        assert (found["costPerMonth"], found["costLimit"]["overBy"]) == (replicas * 730, 1)
    for output in ("text", "markdown"):
        assert f"The bill is ${paid:,} a month" in said(planner.plan(files, output=output))


@pytest.mark.parametrize(
    ("head", "held", "billed", "words"),
    [
        ([RESERVED, chat(9)], 6 * 730, 0, "no change in the bill (+$4,380 a month in GPUs held)"),
        ([RESERVED, chat(17)], 14 * 730, NODE_MONTH, "+$5,840 a month on the bill"),
        ([RESERVED], -3 * 730, 0, "no change in the bill"),
        ([pool("h100", pricePerGPUHour=1, reservedNodes=3, maxNodes=3), chat(3)], 0, NODE_MONTH, "+$5,840"),
    ],
    ids=["within", "beyond", "deleted", "more reserved"],
)
def test_prepaid_gpus_change_nothing_in_the_bill(planner, head, held, billed, words):
    found = planner.plan(head, base=[RESERVED, chat(3)]).json
    assert (found["costPerMonthChange"], found["billPerMonthChange"]) == (held, billed)
    assert words in said(planner.plan(head, base=[RESERVED, chat(3)], output="text"))


def test_growth_to_come_within_a_reservation_is_paid_for_already(planner):
    def files(rate):
        return [
            RESERVED,
            infd("chat", tp=1, traffic={"requestsPerSecond": rate}, scaling={"mode": "Headroom"}),
        ]

    found = planner.plan(files(100), f"--max-monthly-cost={2 * NODE_MONTH}", base=files(10))
    assert "$11,680 a month is at the limit" in found.json["costLimit"]["message"]


@pytest.mark.parametrize(
    ("stated", "tripled"),
    [
        ({"traffic": {"requestsPerSecond": 20}}, {"traffic": {"requestsPerSecond": 60}}),
        ({"traffic": {"concurrency": 200}}, {"traffic": {"concurrency": 600}}),
        ({"traffic": {"tokensPerDay": "400M"}}, {"traffic": {"tokensPerDay": "1200M"}}),
        ({}, {"traffic": {"concurrency": 24}}),
        ({"replicas": 2}, {"replicas": 6, "traffic": {"concurrency": 24}}),
        ({"replicas": 0}, {"replicas": 0, "traffic": {"concurrency": 24}}),
    ],
)
def test_a_factor_is_the_same_as_writing_that_load(planner, stated, tripled):
    found = planner.plan([infd("chat", **stated)], "--traffic-factor=3x").json
    assert found["deployments"] == planner.plan([infd("chat", **tripled)]).json["deployments"]


def test_a_count_that_follows_the_traffic_grows_from_a_base(planner):
    files = [RESERVED, infd("chat", tp=1, traffic={"requestsPerSecond": 30}, scaling={"mode": "Headroom"})]
    alone, based = (planner.plan(files, "--traffic-factor=3", base=base) for base in (None, files))
    assert based.actions == {"chat": "Scale"}
    assert based.json["costPerMonth"] == alone.json["costPerMonth"]


@pytest.mark.parametrize("factor", ["", "0", "-2", "nan", "inf", "1e9", "2,5", "200%", "two", "1001"])
def test_a_bad_factor_is_refused(planner, factor):
    result = planner.plan([chat(1)], f"--traffic-factor={factor}")
    assert (result.code, "is not a number from 0.01 to 1000" in result.err) == (2, True)


def test_a_factor_that_no_spec_could_state_is_refused(planner):
    result = planner.plan([chat(20)], "--traffic-factor=1000")
    assert (result.code, "lower --traffic-factor" in " ".join(result.err.split())) == (2, True)


def test_it_says_what_runs_out_and_when(planner):
    files = [RESERVED, chat(10)]
    result = planner.plan(files, "--traffic-factor=4")
    growth = result.json["growth"]
    assert [(each["what"], each["pools"], each["factor"]) for each in growth["runsOut"]] == [
        ("Reservation", ["h100"], pytest.approx(16 / 10, rel=0.035)),
        ("Room", ["h100"], pytest.approx(24 / 10, rel=0.035)),
    ]
    assert growth["reserve"] == [{"pool": "h100", "moreNodes": 3, "reservedNodes": 5, "maxNodes": 5}]
    assert (result.code, growth["billAfter"]["total"]["costPerMonth"]) == (1, 5 * NODE_MONTH)
    for output in ("text", "markdown"):
        text = said(planner.plan(files, "--traffic-factor=4", output=output))
        assert "at about 1.6 times, the reserved nodes of h100" in text
        assert "3 more nodes of h100: set its GPUPool's reservedNodes and maxNodes to 5" in text
    within = planner.plan(files, "--traffic-factor=1.5").json["growth"]
    assert (within["runsOut"], within["reserve"]) == ([], [])


def test_the_advice_takes_the_cheaper_pool_though_the_dear_one_has_room(planner):
    files = [RESERVED, pool("h200", pricePerGPUHour=4, maxNodes=9), chat(10)]
    result = planner.plan(files, "--traffic-factor=4")
    assert result.code == 0
    assert [(each["pool"], each["reservedNodes"]) for each in result.json["growth"]["reserve"]] == [
        ("h100", 5)
    ]


def test_a_reservation_that_turns_a_whole_deployment_away_has_run_out_already(planner):
    ours = pool("h100", pricePerGPUHour=2, reservedNodes=1, maxNodes=1)
    files = [ours, pool("h200", pricePerGPUHour=4, maxNodes=9), chat(8), infd("other", tp=1, replicas=2)]
    result = planner.plan(files, "--traffic-factor=2", "--detail", output="text")
    assert "already, the reserved nodes of h100" in said(result)
    assert "no more fit on the nodes that the pool can add; maxNodes is 1" in said(result)


def test_what_no_node_would_help_is_not_promised(planner):
    growth = planner.plan([RESERVED, chat(10), infd("big", LARGE, tp=1)], "--traffic-factor=2").json["growth"]
    assert [(each["what"], each["already"]) for each in growth["runsOut"]] == [
        ("Room", True),
        ("Reservation", False),
    ]
    assert (growth["stillShort"], growth["reserve"][0]["reservedNodes"]) == (["default/big"], 3)


def random_fleet(random):
    reserved = random.randint(1, 2)
    files = [
        pool(
            "h100",
            pricePerGPUHour=2,
            reservedNodes=reserved,
            **random.choice(({}, {"maxNodes": reserved + 1})),
        ),
        pool("h200", pricePerGPUHour=random.choice((1.5, 4)), maxNodes=random.randint(0, 1)),
        pool("spot", "h100", pricePerGPUHour=1, spot=True, maxNodes=1),
        *(node(f"n{n}", labels={POOL_LABEL: "h100"}) for n in range(reserved * random.randint(0, 1))),
    ]
    for name in "abc":
        spec = random.choice(
            (
                {"traffic": {"requestsPerSecond": random.choice((20, 90, 300))}},
                {"traffic": {"requestsPerSecond": 60}, "scaling": {"maxReplicas": 4}},
                {"traffic": {"requestsPerSecond": 40}, "placement": {"allowSpot": True}},
                {"replicas": random.randint(1, 3), "tp": random.choice((2, 4)), "model": LARGE},
            )
        )
        files.append(infd(name, **spec))
    return files


@pytest.mark.parametrize("seed", range(8))
def test_following_the_advice_makes_it_fit_on_reserved_nodes(planner, seed):
    files = deepcopy(random_fleet(Random(seed)))
    before = planner.plan(files, "--traffic-factor=4").json["growth"]
    assert before["reserve"]
    specs = {each["metadata"]["name"]: each.get("spec") for each in files}
    for each in before["reserve"]:
        specs[each["pool"]] |= {name: each[name] for name in ("reservedNodes", "maxNodes") if name in each}
    for each in before["raiseMaxReplicas"]:
        specs[each["name"]]["scaling"] = {"maxReplicas": each["maxReplicas"]}
    after = planner.plan(files, "--traffic-factor=4")
    assert (after.code, before["stillShort"], after.json["bill"]) == (0, [], before["billAfter"])
    assert {each["name"] for each in after.json["bill"]["lines"] if each["overflowPerMonth"]} <= {"spot"}
    warnings = [line for each in after.json["deployments"] for line in each["plan"]["warnings"]]
    assert not [each for each in warnings if "maxReplicas" in each]
