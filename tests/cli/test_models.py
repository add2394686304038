"""`plimsoll models`, and `plan` for a fleet."""

from plimsoll.models.catalogue import model_ids
from tests.cli.planning import planner as planner
from tests.manifests import LARGE, SMALL, infd, pool


def test_it_lists_all_and_searches_by_every_word(planner):
    def ids(*words):
        return [each["id"] for each in planner.run("models", "-o", "json", *words).json["models"]]

    assert sorted(ids()) == sorted(model_ids())
    assert SMALL in ids("LLAMA", "8b")
    assert LARGE not in ids("llama 8b")
    assert "deepseek-ai/DeepSeek-R1" in ids("moe")


def test_a_slip_gets_a_suggestion(planner):
    result = planner.run("models", "lama-3.1-8b-instrct")
    assert (result.code, f"Did you mean {SMALL}?" in result.out) == (1, True)


def test_thirty_plans_are_a_line_each_and_the_detail_is_a_flag_away(planner):
    files = [pool("h100"), *(infd(f"m{n}") for n in range(29)), infd("slow", LARGE, slo={"tpot": "1ms"})]
    brief = planner.plan(files, output="text").out.splitlines()
    assert brief[0].split()[:5] == ["Deployment", "Model", "Where", "Replicas", "A"]
    assert brief[1].split() == ["m0", "Llama-3.1-8B-Instruct", "h100,", "1", "GPU", "1", "$1,533"]
    assert (brief[30].split()[-1], brief[32][:16]) == ("MissesSLO", "29 of 30 placed:")
    assert len(brief) < 45
    assert any("Problem" in line and "slow:" in line for line in brief)
    full = planner.plan(files, "--detail", output="text").out
    assert (full.splitlines()[:33], full.count("Why it lost")) == (brief[:33], 30)
