"""What every command owes the terminal and the shell."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

from plimsoll import __version__
from plimsoll.cli.main import app, main
from plimsoll.sandbox.binaries import find_binary
from plimsoll.scaffold import model
from tests.command import plimsoll
from tests.manifests import infd, pool

COMMANDS = list(typer.main.get_command(app).commands)
ESTIMATE = ["estimate", "Qwen/Qwen3-8B", "--gpu", "h100"]


def widest(text):
    return max(text.splitlines(), key=len)


def test_help_is_grouped_plain_and_within_100_columns():
    assert all(isinstance(each.rich_help_panel, str) for each in app.registered_commands)
    for command in ([], *([name] for name in COMMANDS)):
        done = plimsoll(*command, "-h", COLUMNS="200", GITHUB_ACTIONS="true")
        assert (done.code, "\x1b" in done.out, "<bool>" in done.out) == (0, False, False)
        assert len(widest(done.out)) <= 100
    assert plimsoll("--version").out == f"plimsoll {__version__}\n"


@pytest.mark.parametrize("arguments", [["-h"], ESTIMATE])
def test_no_color_leaves_no_escape_code(arguments):
    terminal = {"FORCE_COLOR": "1", "TERM": "xterm"}
    assert "\x1b[" in plimsoll(*arguments, **terminal, NO_COLOR="").out
    assert "\x1b" not in plimsoll(*arguments, **terminal, NO_COLOR="1").out


@pytest.mark.parametrize("arguments", [["plan", "-f", "\x1b[2J\r"], ["plan", "--\x1b[2J\r"], ["\x1b[2J\r"]])
def test_errors_cannot_steer_the_terminal(arguments):
    done = plimsoll(*arguments)
    assert (done.code, done.err[:7], r"\x1b[2J" in done.err) == (2, "error: ", True)
    assert done.err.replace("\n", "").isprintable()


def test_reports_fit_100_columns_with_the_longest_names(tmp_path):
    name, namespace, pools = "d" * 63, "n" * 63, ("p" * 63, "q" * 63)
    objects = [pool(pools[0], "h100"), pool(pools[1], "l4"), infd(name), infd("x" * 63, pools=["z" * 63])]
    (path := tmp_path / "long.yaml").write_text(yaml.safe_dump_all(objects))
    files = ["-f", path, "-n", namespace]
    for arguments in (["plan", *files], ["plan", *files, "--base", path], ["explain", *files], ESTIMATE):
        done = plimsoll(*arguments)
        assert done.code in (0, 1), done.err
        assert len(widest(done.out)) <= 100, arguments[0]


@pytest.mark.parametrize(("encoding", "shown"), [("ascii", "x e ?"), ("cp1252", "× é ?"), ("", "× é 模")])
def test_what_an_encoding_lacks_becomes_a_lookalike(monkeypatch, encoding, shown):
    stream = io.TextIOWrapper(io.BytesIO(), encoding or "ascii", write_through=True)
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(sys, "argv", ["plimsoll", "init", "× é 模"])
    with pytest.raises(SystemExit):
        main()
    assert shown in stream.buffer.getvalue().decode(encoding or "utf-8")


def test_ctrl_c_is_quiet(monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(model, "find_model", interrupted)
    assert plimsoll("init", "any") == (130, "", "")


def test_a_closed_pipe_is_quiet_and_help_loads_nothing_heavy():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-X", "importtime", "-m", "plimsoll", "--help"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True, timeout=60)
    os.close(writing)
    assert done.returncode == 141
    assert all(line.startswith("import time:") for line in done.stderr.splitlines())
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"kubernetes", "aiohttp", "huggingface_hub", "plimsoll.api.base"}


@pytest.fixture
def path_with_scripts(tmp_path):
    for name in ("plimsoll", "kubectl-plimsoll"):
        Path(tmp_path, name).write_text(f"#!{sys.executable}\nfrom plimsoll.cli.main import main\nmain()\n")
        Path(tmp_path, name).chmod(0o755)
    return os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}


def test_kubectl_runs_it_as_a_plugin(path_with_scripts):
    command = [find_binary("kubectl"), "plimsoll", "status", "--bogus"]
    done = subprocess.run(command, env=path_with_scripts, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "`kubectl plimsoll status --help`" in done.stderr) == (2, True)
    assert "Usage: kubectl plimsoll plan " in plimsoll("plan", "-h", program="/bin/kubectl-plimsoll").out


def test_bash_completes(path_with_scripts):
    script = plimsoll("completion", "bash").out + (
        "COMP_WORDS=(plimsoll init openai/); COMP_CWORD=2\n"
        '$(complete -p plimsoll | cut -d" " -f5) plimsoll; echo "${COMPREPLY[@]}"'
    )
    done = subprocess.run(["bash", "-c", script], env=path_with_scripts, capture_output=True, timeout=60)
    assert done.stdout.split() == [b"openai/gpt-oss-120b", b"openai/gpt-oss-20b"]
    for words, completed in (("sta", "status"), ("status --k", "--kubeconfig"), ("status -o j", "json")):
        asked = {"COMP_WORDS": f"plimsoll {words}", "COMP_CWORD": str(len(words.split()))}
        assert plimsoll(_PLIMSOLL_COMPLETE="complete_bash", **asked).out.split() == [completed]
    for shell in ("zsh", "fish"):
        assert f"_PLIMSOLL_COMPLETE=complete_{shell}" in plimsoll("completion", shell).out
