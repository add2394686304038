"""Our flags against those of real vLLM releases, as tools/check_vllm_flags.py --record stored them."""

from pathlib import Path

import pytest

from plimsoll.sizing.legality import EXPERT_PARALLEL_SINCE, NODES_SINCE
from plimsoll.sizing.replica import DEFAULT_VLLM_VERSION
from plimsoll.vllm import releases
from plimsoll.vllm.image import Image
from plimsoll.vllm.known_flags import KNOWN_FLAGS
from plimsoll.vllm.releases import parse_version
from plimsoll.workload.user_flags import _REFUSED
from tools.check_vllm_flags import Release, command_lines, problems, recorded_releases

RELEASES = recorded_releases()


@pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.version)
def test_the_release_takes_what_we_write_and_we_read_its_flags(release):
    assert problems(release) == []


def test_the_default_image_is_among_them():
    assert DEFAULT_VLLM_VERSION in [parse_version(each.version) for each in RELEASES]


@pytest.mark.parametrize(
    "fact",
    [
        *("--shutdown-timeout", "--convert:classify", "az://"),
        *("--pipeline-parallel-size", "--enable-expert-parallel"),
        *("--nnodes", "--node-rank", "--master-addr", "--headless"),
    ],
)
def test_the_check_notices_what_a_release_lacks(fact):
    newest = RELEASES[-1]
    assert problems(Release(newest.version, newest.facts - {fact})) == [f"it does not take {fact}"]


def test_the_check_notices_a_flag_that_we_would_take_for_an_abbreviation():
    newest = RELEASES[-1]
    assert "we read --enforce as" in problems(Release(newest.version, newest.facts | {"--enforce"}))[0]


@pytest.mark.parametrize(
    ("fact", "since"),
    [
        ("--runner", releases.RUNNER_SINCE),
        ("--disable-access-log-for-endpoints", releases.QUIET_PROBES_SINCE),
        ("--shutdown-timeout", releases.DRAIN_SINCE),
        ("--distributed-timeout-seconds", releases.GROUP_TIMEOUT_SINCE),
        ("--cpu-distributed-timeout-seconds", releases.CPU_GROUP_TIMEOUT_SINCE),
        ("--enable-extensible-kv-cache", releases.EXTENSIBLE_CACHE_SINCE),
        ("--enable-expert-parallel", EXPERT_PARALLEL_SINCE),
        *((flag, NODES_SINCE) for flag in ("--nnodes", "--node-rank", "--master-addr")),
        *((f"{scheme}://", since) for scheme, since in releases.BUCKETS_SINCE.items()),
    ],
)
def test_a_feature_is_used_from_the_first_release_that_has_it(fact, since):
    assert parse_version(next(each.version for each in RELEASES if fact in each.facts)) == since


def test_an_image_of_unknown_version_gets_flags_that_every_release_since_runner_takes():
    written = {arg for line in command_lines(Image("mine", None)) for arg in line if arg.startswith("--")}
    for release in RELEASES:
        newer = {"--runner", "--convert"} if parse_version(release.version) < releases.RUNNER_SINCE else set()
        assert written - release.facts == newer


def test_every_flag_that_we_refuse_is_one_that_we_read():
    assert _REFUSED.keys() <= KNOWN_FLAGS


def test_every_flag_that_we_know_is_real():
    assert {f"--{name}" for name in KNOWN_FLAGS} <= set().union(*(each.facts for each in RELEASES))


def test_every_flag_of_the_default_release_is_read_or_was_found_to_move_no_memory():
    # A new release's flags go into vllm/known_flags.py if they move memory, and else into this file.
    passed_on = set(Path(__file__).with_name("passed_on_flags.txt").read_text().split())
    default = next(each for each in RELEASES if parse_version(each.version) == DEFAULT_VLLM_VERSION)
    flags = {fact[2:] for fact in default.facts if fact.startswith("--") and ":" not in fact}
    assert flags - KNOWN_FLAGS == passed_on
