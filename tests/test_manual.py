"""The README, the docs and the examples say what the product does."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import typer
import yaml
from typer.testing import CliRunner

from plimsoll.api.names import API_VERSION
from plimsoll.cli.main import app
from plimsoll.manifests.inventory import take_inventory
from plimsoll.manifests.reading import read_manifests
from plimsoll.messages.figures import plan_split_words
from plimsoll.preview.files import plan_offline, read_inputs
from tools import generate_metrics_page

REPOSITORY = Path(__file__).parents[1]
README, EXAMPLES = REPOSITORY / "README.md", REPOSITORY / "examples"
MANUAL, PROMISES = sorted(REPOSITORY.glob("docs/*.md")), REPOSITORY / "tests" / "README.md"
PAGES = [
    README,
    REPOSITORY / "CHANGELOG.md",
    REPOSITORY / "CONTRIBUTING.md",
    REPOSITORY / "tools" / "README.md",
    EXAMPLES / "README.md",
    REPOSITORY / "benchmarks" / "README.md",
    PROMISES,
    *MANUAL,
]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines())
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def run_pipeline(words):
    """Runs `plimsoll ... | plimsoll ...`, and returns what it prints."""
    text = ""
    for stage in shlex.join(words).split(" '|' "):
        program, *arguments = shlex.split(stage)
        assert Path(program).name == "plimsoll"
        result = CliRunner().invoke(app, arguments, input=text, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        text = result.stdout
    return text


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.name
)
def test_sample_output_is_real(page, monkeypatch):
    """A line of three dots stands for lines that are left out."""
    monkeypatch.chdir(REPOSITORY)
    for block in blocks(page, "console"):
        command, _, shown = block.removeprefix("$ ").partition("\n")
        printed = run_pipeline(shlex.split(command, comments=True))
        parts = re.split(r"^ *\.\.\.\n", shown, flags=re.M)
        if not re.fullmatch("(?:.*\n)*?".join(map(re.escape, parts)), printed):
            assert shown == printed


def test_the_readmes_commands_run(monkeypatch):
    """What `make demo` runs has a test of its own, on the control plane."""
    monkeypatch.chdir(REPOSITORY)
    found = commands(README)
    assert {Path(words[0]).name for words in found} <= {"make", "pip", "plimsoll"}
    for words in found:
        if words[0] == "make":
            subprocess.run([*words, "--dry-run"], check=True, capture_output=True)
        elif words[0] == "plimsoll":
            assert run_pipeline(words)


@every_page
def test_commands_and_their_options_exist(page):
    known = typer.main.get_command(app).commands
    text = page.read_text().replace("\\\n", " ")
    for name, rest in re.findall(r"(?:^|[`$|/] ?)plimsoll ([a-z]+)([^`|#\n]*)", text, re.M):
        options = {each for param in known[name].params for each in (*param.opts, *param.secondary_opts)}
        assert set(re.findall(r"(?<![\w=-])--?[a-z][-a-z]*", rest)) <= {*options, "--help", "-h"}, name


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert {page.name for page in MANUAL} <= set(re.findall(r"\(docs/([\w-]+\.md)", README.read_text()))


def test_the_pages_that_other_files_name_exist():
    folders = ("benchmarks", "charts", "deploy", "examples", "operator", "tools")
    files = (file for folder in folders for file in (REPOSITORY / folder).rglob("*") if file.is_file())
    texts = (file.read_text() for file in files if file.suffix in (".py", ".yaml", ".txt", ".md"))
    named = {name for text in texts for name in re.findall(r"(?<![\w/])docs/([\w-]+\.md)", text)}
    assert named
    assert named <= {page.name for page in MANUAL}


def test_the_tests_behind_the_promises_exist():
    cited = set(re.findall(r"`(test_\w+)`", PROMISES.read_text()))
    assert cited
    tests = "\n".join(file.read_text() for file in REPOSITORY.glob("tests/**/test_*.py"))
    assert not cited - set(re.findall(r"^(?:async )?def (test_\w+)", tests, re.M))


def test_the_page_of_metrics_and_alerts_is_current():
    text = generate_metrics_page.page_text()
    assert generate_metrics_page.PAGE.read_text() == text, "run `make manifests`"
    assert "| `plimsoll_headroom_ratio` | namespace, deployment, resource |" in text


def test_the_first_plan_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steps = (REPOSITORY / "docs" / "planning.md").read_text().split("\n## ")[1]
    lines = re.findall(r"^ +((?:plimsoll|cp) .*)", steps, re.M)
    assert lines
    for words in (shlex.split(line, comments=True) for line in lines):
        if words[0] == "cp":
            shutil.copy(REPOSITORY / words[1], words[2])
        else:
            run_pipeline(words)


def test_the_manual_stays_short():
    written = [text for page in MANUAL if "<!-- Generated" not in (text := page.read_text())]
    assert sum(len(text.split()) for text in written) <= 24_000


def test_the_manual_names_no_tests():
    assert not [name for page in (README, *MANUAL) for name in re.findall(r"\btest_\w+", page.read_text())]


def test_whole_manifests_in_the_manual_are_valid(tmp_path):
    found = [
        each for page in PAGES for each in blocks(page, "yaml") if f"apiVersion: {API_VERSION}\n" in each
    ]
    assert found
    for block in found:
        (tmp_path / "block.yaml").write_text(block)
        inventory = take_inventory(read_manifests([str(tmp_path / "block.yaml")]), "default")
        assert inventory.resources or inventory.pools or inventory.profiles


def test_the_examples_are_planned_as_their_table_says():
    rows = re.findall(
        r"^\| \[(\S+\.yaml)\].*? \| .*? \| (.*) \|$", (EXAMPLES / "README.md").read_text(), re.M
    )
    files = [*EXAMPLES.glob("*.yaml"), *EXAMPLES.glob("scenarios/*.yaml")]
    kinds = {file: {each["kind"] for each in yaml.safe_load_all(file.read_text())} for file in files}
    assert {EXAMPLES / name for name, _ in rows} == {f for f in files if "InferenceDeployment" in kinds[f]}
    for name, said in rows:
        (planned,) = plan_offline(*read_inputs([str(EXAMPLES / name)], "default", None)).deployments
        plan = planned.outcome.plan
        place = f"{plan.gpu.partition('-MIG')[0]}, {plan_split_words(plan)}"
        assert (said, plan.warnings) == (f"{plan.replicas} | {place} | {plan.cost.per_hour:.2f}", []), name
