"""Folders inside folders: read with -R, and never left out in silence."""

import json
from pathlib import Path

import pytest

from plimsoll.manifests import folders
from tests.cli import planning
from tests.manifests import infd

planner = planning.planner


@pytest.fixture(autouse=True)
def _nested(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("models/a.yaml", infd("a"))
    write("models/team/prod/b.json", infd("b"))
    write("models/web/service.yaml", {"kind": "Service", "metadata": {"name": "plimsoll.dev/x"}})
    Path("models/team/loop").symlink_to(tmp_path / "models")


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))


def left_out(result):
    return [each.partition("-R reads them: ")[2] for each in result.json["assumptions"] if "-R" in each]


@pytest.mark.parametrize("command", ["plan", "explain"])
@pytest.mark.parametrize(
    ("arguments", "names", "notes"),
    [("", "a", ["models/team."]), ("-R", "ab", []), ("-f models/team/prod", "ab", [])],
)
def test_subfolders_are_read_or_named(planner, command, arguments, names, notes):
    result = planner.run(command, "-f", "models", "-ojson", *arguments.split())
    assert ([each["name"] for each in result.json["deployments"]], left_out(result)) == ([*names], notes)


def test_render_reads_them_too(planner):
    assert planner.run("render", "-Rf", "models").out.count("\nkind: Service\n") == 2


def test_a_folder_of_folders_names_the_flag(planner):
    assert "add -R" in planner.run("plan", "-f", "models/team").err
    write("models/team/values.yaml", "a: b")
    assert "add -R" in planner.run("plan", "-f", "models/team").err


def test_an_overlay_further_down_is_not_read_as_it_lies(planner):
    write("models/team/prod/kustomization.yaml", "resources: [b.json]\nnamePrefix: prod-")
    result = planner.run("plan", "-Rf", "models")
    assert (result.code, "kubectl kustomize models/team/prod" in result.err) == (2, True)


def test_the_base_is_read_alike_and_may_be_broken(planner):
    write("head/a.yaml", infd("a"))
    write("models/web/kustomization.yaml", "{")
    arguments = ("plan", "-f", "head", "--base", "models", "-ojson")
    assert left_out(planner.run(*arguments)) == ["models/team."]
    result = planner.run(*arguments, "-R")
    assert (result.actions, left_out(result)) == ({"a": "Unchanged", "b": "Delete"}, [])
    assert "models/web/kustomization.yaml" in result.json["assumptions"][-1]


def test_a_subfolder_too_large_to_search_is_named(monkeypatch):
    monkeypatch.setattr(folders, "_MOST_SEARCHED", 1)
    assert folders.unread_subfolders(["models"]) == ["models/team", "models/web"]
