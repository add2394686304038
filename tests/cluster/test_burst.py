"""Resources that are new together, on the real control plane."""

from tests.manifests import infd


def test_one_that_can_go_elsewhere_leaves_the_cheaper_pool_to_those_that_cannot(cluster, new_operator):
    cluster.add_nodes("h100")
    cluster.add_nodes("h200")
    cluster.apply(infd("a", tp=8), *(infd(name, tp=4, pools=["h100"]) for name in "bc"))
    new_operator().start()
    pools = [cluster.wait_until_ready(name)["status"]["plan"]["pool"] for name in "abc"]
    assert pools == ["h200", "h100", "h100"]
