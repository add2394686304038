"""The release workflow, and those of its steps that need no Docker engine, registry or index."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from plimsoll import __version__
from plimsoll.sandbox.binaries import find_binary

REPOSITORY = Path(__file__).parents[2]
PATH = REPOSITORY / ".github" / "workflows" / "release.yaml"
WORKFLOW = yaml.safe_load(PATH.read_text())
JOBS = WORKFLOW["jobs"]
STEPS = [step for job in JOBS.values() for step in job["steps"]]
VERSIONED = (
    "operator/plimsoll/__init__.py",
    "charts/plimsoll/Chart.yaml",
    "deploy/plimsoll.yaml",
    "examples/benchmarking/cronjob.yaml",
)
REGISTRY = "127.0.0.1:5000/team"


@pytest.fixture
def checkout(tmp_path):
    """What the steps read, made ready for the release v7.8.9."""
    root = tmp_path / "checkout"
    for name in ("charts", "crds"):
        shutil.copytree(REPOSITORY / name, root / name, symlinks=True)
    for name in (*VERSIONED, "tools/check_release.py"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text((REPOSITORY / name).read_text().replace(__version__, "7.8.9"))
    (root / "CHANGELOG.md").write_text("# Changelog\n\n## 7.8.9\n\n## 7.8.8\n")
    return root


def run_step(name, checkout, **changes):
    (script,) = (step["run"] for step in STEPS if step.get("id") == name)
    folders = (find_binary("helm").parent, Path(sys.executable).parent, os.environ["PATH"])
    environment = {
        "PATH": os.pathsep.join(map(str, folders)),
        "HOME": str(checkout.parent),
        "RUNNER_TEMP": str(checkout.parent),
        "GITHUB_REF_NAME": "v7.8.9",
        "REGISTRY": REGISTRY,
    }
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]  # as `shell: bash` runs it
    return subprocess.run(
        command, cwd=checkout, env=environment | changes, capture_output=True, text=True, timeout=60
    )


def test_it_passes_actionlint_and_puts_no_expression_in_a_script():
    command = [find_binary("actionlint"), "-shellcheck=", "-pyflakes=", PATH]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, "")
    assert not any("${{" in step.get("run", "") for step in STEPS)


def test_only_a_job_that_follows_the_tests_and_has_no_checkout_may_write():
    assert {"run": "make test"} in JOBS["test"]["steps"]
    assert (JOBS["build"]["needs"], JOBS["publish"]["needs"]) == ("test", "build")
    assert WORKFLOW["permissions"] == {}
    assert [name for name, job in JOBS.items() if "write" in job["permissions"].values()] == ["publish"]
    assert "secrets." not in str(WORKFLOW | {"jobs": JOBS | {"publish": None}})
    assert "checkout" not in str(JOBS["publish"])


def test_a_tag_that_agrees_with_every_version_passes(checkout):
    done = run_step("check", checkout)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "before"),
    [
        (VERSIONED[0], '"'),
        (VERSIONED[1], "version: "),
        (VERSIONED[1], 'appVersion: "'),
        (VERSIONED[2], "plimsoll-operator:"),
        (VERSIONED[3], "plimsoll-operator:"),
        ("CHANGELOG.md", "## "),
    ],
)
def test_a_version_that_was_forgotten_is_named(checkout, name, before):
    file = checkout / name
    file.write_text(file.read_text().replace(f"{before}7.8.9", f"{before}7.8.8", 1))
    done = run_step("check", checkout)
    assert (done.returncode, re.findall(r"error: (\S+)", done.stderr)) == (1, [name])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"GITHUB_REF_NAME": "v7.8.10"}, "has 7.8.9, but the tag is v7.8.10"),
        ({"GITHUB_REF_NAME": "very-nearly"}, "name it like v1.2.3"),
        ({"REGISTRY": ""}, "set the repository variable REGISTRY"),
        ({"REGISTRY": f"https://{REGISTRY}"}, "with no scheme"),
        ({"REGISTRY": REGISTRY.upper()}, "in lower case"),
    ],
)
def test_a_wrong_tag_or_registry_stops_it(checkout, changes, words):
    done = run_step("check", checkout, **changes)
    assert done.returncode == 1
    assert words in done.stderr


def test_the_chart_stands_alone_and_runs_the_released_image(checkout):
    done = run_step("chart", checkout)
    assert done.returncode == 0, done.stdout + done.stderr
    shutil.rmtree(checkout / "crds")
    command = [find_binary("helm"), "template", checkout / "dist" / "plimsoll-7.8.9.tgz", "--include-crds"]
    rendered = subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout
    assert set(re.findall(r'"(\S*plimsoll-operator:\S+)"', rendered)) == {
        f"{REGISTRY}/plimsoll-operator:7.8.9"
    }
    assert rendered.count("\nkind: CustomResourceDefinition") == len(list(REPOSITORY.glob("crds/*.yaml")))
