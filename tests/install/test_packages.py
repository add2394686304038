"""The wheel, the sdist and a git URL, each installed by pip and run away from the checkout."""

import os
import subprocess
import sys
from importlib.metadata import distribution, distributions
from pathlib import Path

import pytest
import yaml
from hatchling.build import build_sdist, build_wheel
from packaging.requirements import Requirement

from tests.command import plimsoll

REPOSITORY = Path(__file__).parents[2]
INIT = ("init", "Qwen/Qwen3-32B", "--rate=5", "--ttft=1s")
IMPORT_ALL = """
import importlib, pathlib, plimsoll
package = pathlib.Path(plimsoll.__file__).parent
for path in package.rglob("[!_]*.py"):
    if path.parent.name != "in_pod":  # vLLM loads those, with the pod's variables
        importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
"""


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def wheel(folder):
    return folder / build_wheel(str(folder))


def sdist(folder):
    return folder / build_sdist(str(folder))


def git_url(folder):
    """A repository of its own, so that what is not committed yet is tested too."""
    output_of("git", "init", "--quiet", "--bare", folder)
    git = ("git", f"--git-dir={folder}", "--work-tree=.", "-c", "user.name=test", "-c", "user.email=test")
    output_of(*git, "add", ":(glob)*", "operator")
    output_of(*git, "commit", "--quiet", "--message=All that pip reads")
    return f"git+{folder.as_uri()}"


def needed_by(package, extras, found):
    """The installed packages that it declares, and theirs."""
    for each in map(Requirement, package.requires or ()):
        applies = not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if applies and each not in found:
            found[each] = distribution(each.name)
            assert each.specifier.contains(found[each].version, prereleases=True), f"{each} is not installed"
            needed_by(found[each], each.extras, found)
    return found.values()


def borrow_dependencies(site):
    """Links in only those that the package declares, so that no index is needed and no other is found."""
    (installed,) = distributions(path=[str(site)])
    for package in {each.name: each for each in needed_by(installed, (), {})}.values():
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(package.locate_file(name))


def files(root):
    found = (each for each in root.rglob("*") if each.is_file() and "__pycache__" not in each.parts)
    return {each.relative_to(root): each.read_bytes() for each in found}


@pytest.mark.parametrize("source", [wheel, sdist, git_url])
def test_it_installs_whole_and_does_the_main_job(source, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "PYTHON"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(REPOSITORY)
    built, site = source(tmp_path / "source"), tmp_path / "site"
    monkeypatch.chdir(tmp_path)
    options = ("--no-index", "--no-deps", "--no-cache-dir", "--no-compile", "--no-build-isolation")
    output_of(sys.executable, "-m", "pip", "install", *options, f"--target={site}", built)
    assert files(site / "plimsoll") == files(REPOSITORY / "operator" / "plimsoll")
    borrow_dependencies(site)

    def run(*arguments, stdin=None):
        # -S hides this environment's packages, the editable install among them.
        environment = os.environ | {"PYTHONPATH": str(site)}
        return output_of(sys.executable, "-S", *arguments, env=environment, input=stdin)

    manifest = run(site / "bin" / "plimsoll", *INIT)
    plan = run(site / "bin" / "plimsoll", "plan", "-f", "-", stdin=manifest)
    assert "Qwen/Qwen3-32B" in plan
    assert "a month" in plan
    rendered = run(site / "bin" / "plimsoll", "render", "-f", "-", stdin=manifest)
    assert {"Deployment", "Service"} <= {each["kind"] for each in yaml.safe_load_all(rendered)}
    crds = run(site / "bin" / "kubectl-plimsoll", "crds")
    assert "name: inferencedeployments.plimsoll.dev" in crds
    assert crds == plimsoll("crds").out
    if source is wheel:  # the others' files are the same
        run("-c", IMPORT_ALL)
