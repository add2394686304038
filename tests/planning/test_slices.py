"""MIG slices as candidates."""

import pytest

from plimsoll.cluster.needs import constraints_of
from plimsoll.errors import PlimsollError
from tests.planning.scenes import LLAMA_8B, LLAMA_70B, deployment, node, outcome, plans, pool

SMALL = "Qwen/Qwen3-0.6B"
PRODUCT, GKE = "nvidia.com/gpu.product", "cloud.google.com/gke-"


def mixed(gpu="H100-SXM", whole=0, **labels):
    made = node("mixed", gpu, whole, labels)
    profiles = {
        "H100-SXM": ("1g.10gb", "2g.20gb", "3g.40gb"),
        "H200-SXM": ("1g.18gb", "2g.35gb", "3g.71gb"),
        "A100-40GB": ("1g.5gb", "2g.10gb", "3g.20gb"),
    }
    made["status"]["allocatable"] |= {f"nvidia.com/mig-{profile}": 2 for profile in profiles[gpu]}
    return made


def single(count=7, product="NVIDIA-H100-80GB-HBM3-MIG-1g.10gb", **labels):
    return node("single", None, count, {PRODUCT: product, **labels})


def pod_spec(result):
    return result.objects[0]["spec"]["template"]["spec"]


def limits(result):
    return pod_spec(result)["containers"][0]["resources"]["limits"]


@pytest.mark.parametrize(
    ("gpu", "profile", "price"),
    [
        ("H100-SXM", "1g.10gb", 2.10 / 7),
        ("H200-SXM", "1g.18gb", 2.50 / 7),
        ("A100-40GB", "2g.10gb", 1.10 * 2 / 7),
    ],
)
def test_a_small_model_takes_the_smallest_slice_that_holds_it(gpu, profile, price):
    result = outcome(SMALL, "", mixed(gpu, whole=4))
    plan = result.plan
    assert (plan.gpu, plan.mig_profile, plan.tensor_parallel) == (f"{gpu}-MIG-{profile}", profile, 1)
    assert plan.cost.per_hour == pytest.approx(price, abs=1e-4)
    assert limits(result) == {f"nvidia.com/mig-{profile}": "1"}
    assert "MIG estimates are not checked against measurements" in plan.confidence.extrapolations


def test_a_tighter_slo_takes_a_larger_slice_and_then_the_whole_gpu():
    def taken(tpot_ms):
        return outcome(
            "Qwen/Qwen3-1.7B", f"slo: {{tpot: {tpot_ms}ms}}, traffic: {{concurrency: 1}}", mixed(whole=1)
        ).plan

    found = [plan for tpot_ms in (40, 12, 10, 8, 7, 6, 5, 4.5, 4, 3.5, 3) if (plan := taken(tpot_ms))]
    assert list(dict.fromkeys(plan.mig_profile for plan in found)) == ["1g.10gb", "2g.20gb", "3g.40gb", None]


def test_slices_are_never_joined_or_taken_for_whole_gpus():
    result = outcome(LLAMA_70B, "", pool("h100"), single(56))
    assert result.plan is None
    assert "1 node partitioned with MIG" in result.state.notice.message
    assert {each.tensor_parallel for each in result.alternatives if "MIG" in each.gpu} == {1}


@pytest.mark.parametrize(
    ("others", "label"),
    [
        ([single()], PRODUCT),
        ([single(), pool("h100")], PRODUCT),
        (
            [
                node(
                    "gke",
                    None,
                    7,
                    {f"{GKE}accelerator": "nvidia-h100-80gb", f"{GKE}gpu-partition-size": "1g.10gb"},
                )
            ],
            f"{GKE}gpu-partition-size",
        ),
    ],
)
def test_seven_fit_under_the_single_strategy_and_the_eighth_waits(others, label):
    found = plans(*(deployment(SMALL, name=f"m{index}") for index in range(8)), *others).deployments
    assert [each.is_placed for each in found] == [True] * 7 + [False]
    assert limits(found[0].outcome) == {"nvidia.com/gpu": "1"}
    assert pod_spec(found[0].outcome)["nodeSelector"][label].endswith("1g.10gb")
    assert "0 1g.10gb slices free" in found[7].outcome.state.notice.message


def test_the_scheduler_cannot_put_a_whole_gpus_pod_on_a_slice():
    whole, sliced = node("whole", "H100-SXM", labels={"team": "a"}), single(team="a")
    result = outcome(LLAMA_8B, "", pool("h100", "nodeSelector: {team: a}"), whole, sliced)
    allowed = constraints_of(pod_spec(result))
    assert [allowed.select(each["metadata"]["labels"]) for each in (whole, sliced)] == [True, False]


@pytest.mark.parametrize(
    "odd",
    [
        single(product="NVIDIA-H100-80GB-HBM3-MIG-9g.99gb"),
        single(product="NVIDIA-H100-80GB-HBM3-MIG-1g.10gb-SHARED"),
    ],
)
def test_unknown_and_time_sliced_slices_are_not_used(odd):
    odd["metadata"]["labels"]["team"] = "a"
    assert outcome(SMALL, "", pool("h100", "nodeSelector: {team: a}"), odd).plan is None


@pytest.mark.parametrize(
    ("placement", "profile"),
    [
        ("allowMIG: false", None),
        ("gpus: [h100]", "1g.10gb"),
        ("gpus: [h100-mig-3g.40gb]", "3g.40gb"),
        ("tensorParallel: 1", "1g.10gb"),
        ("tensorParallel: 2", None),
    ],
)
def test_placement_limits_slices(placement, profile):
    assert outcome(SMALL, f"placement: {{{placement}}}", mixed(whole=2)).plan.mig_profile == profile


def test_a_pool_that_states_its_slices_grows_from_zero_and_later_plans_share_the_node():
    stated = pool("h100", "gpusPerNode: 1, maxNodes: 1, mig: {strategy: mixed, slicesPerNode: {1g.10gb: 7}}")
    found = plans(*(deployment(SMALL, name=f"m{index}") for index in range(8)), stated)
    assert [each.outcome.plan.nodes_to_add for each in found.deployments[:7]] == [1] + [0] * 6
    assert found.deployments[0].outcome.plan.cost.per_hour_with_new_nodes == 2.10
    assert (found.deployments[7].is_placed, found.costs.new_idle_per_hour) == (False, pytest.approx(0))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("gpu: H100-SXM-MIG-1g.10gb", "write H100-SXM"),
        ("mig: {strategy: mixed, slicesPerNode: {1g.5gb: 7}}", "use one of 1g.10gb"),
        ("gpu: l4, mig: {strategy: mixed, slicesPerNode: {1g.5gb: 7}}", "remove spec.mig"),
        ("mig: {strategy: single, slicesPerNode: {1g.10gb: 4, 3g.40gb: 1}}", "use mixed"),
    ],
)
def test_a_wrong_pool_says_how_to_put_it_right(fields, cause):
    with pytest.raises(PlimsollError, match=cause):
        outcome(SMALL, "", pool("h100", fields))


@pytest.mark.parametrize(
    "selector", [{PRODUCT: "NVIDIA-H100-80GB-HBM3-MIG-2g.20gb"}, {f"{GKE}gpu-partition-size": "2g.20gb"}]
)
def test_an_empty_pool_that_selects_a_partition_grows_slices_and_no_whole_gpus(selector):
    empty = pool("h100", {"nodeSelector": selector, "gpusPerNode": 1, "maxNodes": 1})
    found = plans(*(deployment(SMALL, name=f"m{index}") for index in range(4)), empty).deployments
    assert [each.is_placed and each.outcome.plan.mig_profile for each in found] == ["2g.20gb"] * 3 + [False]
    assert outcome(LLAMA_8B, "", empty).plan is None


def test_a_stated_slice_keeps_off_the_pools_whole_gpus():
    stated = pool("h100", "nodeSelector: {team: a}, mig: {strategy: single, slicesPerNode: {1g.10gb: 7}}")
    whole, sliced = node("whole", "H100-SXM", labels={"team": "a"}), single(team="a")
    allowed = constraints_of(pod_spec(outcome(SMALL, "", stated, whole, sliced)))
    assert [allowed.select(each["metadata"]["labels"]) for each in (whole, sliced)] == [False, True]
    assert pod_spec(outcome(SMALL, "", stated, sliced))["nodeSelector"] == {"team": "a"}


def test_a_refusal_says_why_the_slices_will_not_do():
    message = outcome(LLAMA_8B, "", single()).state.notice.message
    assert "H100-SXM-MIG-1g.10gb, does not work either: the weights need" in message
    assert "add nodes with H100-SXM GPUs that are not partitioned" in message
    pinned = outcome(SMALL, "placement: {gpus: [h100-mig-3g.40gb]}", single())
    assert "(H100-SXM, with 1g.10gb slices)" in pinned.state.notice.message
