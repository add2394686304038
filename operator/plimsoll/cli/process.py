"""The command as a process: its arguments, its streams, and how it ends."""

import codecs
import io
import os
import sys
import unicodedata
from pathlib import Path
from typing import Any, NoReturn

import typer

from plimsoll.errors import PlimsollError

EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
EXIT_CLOSED_PIPE = 141  # as after SIGPIPE; 1 would say that something cannot be placed
HELP_OPTIONS = ["--help", "-h"]
COMPLETION_VARIABLE = "_PLIMSOLL_COMPLETE"

_CLUSTER_OPTIONS = ("--context", "--kubeconfig", "--namespace", "-n")
_LOOKALIKES = dict(zip("±×−–—…·→≥≤█▓▒░─│", "~x---~.>><#=+.-|", strict=True))


def run_app(app: typer.Typer) -> NoReturn:
    """Nothing that a user or their terminal does ends in a traceback."""
    _prepare_streams()
    try:
        code = _exit_code(app)
        if sys.stdout:
            sys.stdout.flush()
    except KeyboardInterrupt:
        code = EXIT_INTERRUPTED
    except (BrokenPipeError, SystemExit) as stop:
        # typer and rich each turn a closed pipe into an exit with 1.
        if not any(isinstance(each, BrokenPipeError) for each in (stop, stop.__context__)):
            raise
        for descriptor in (1, 2):  # or the interpreter complains as it flushes them
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        code = EXIT_CLOSED_PIPE
    sys.exit(code)


def program_name() -> str:
    """As the user typed it."""
    return "kubectl plimsoll" if Path(sys.argv[0]).stem == "kubectl-plimsoll" else "plimsoll"


def print_message(text: str) -> None:
    """To stderr. It may quote files, arguments and servers, none of which may steer the terminal."""
    from plimsoll.reports.formats.text.console import printable

    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)


def _exit_code(app: typer.Typer) -> int:
    group = typer.main.get_command(app)
    arguments = _command_first(sys.argv[1:]) or ["--help"]
    if COMPLETION_VARIABLE in os.environ:
        from typer.completion import get_completion_inspect_parameters

        get_completion_inspect_parameters()  # registers the shells
    elif {*HELP_OPTIONS} & {*arguments}:
        _style_help(group)
    try:
        code = group.main(
            arguments, prog_name=program_name(), complete_var=COMPLETION_VARIABLE, standalone_mode=False
        )
    except PlimsollError as error:
        print_message(f"error: {error}")
        return EXIT_BAD_INPUT
    except MemoryError:
        print_message("error: out of memory: give it less input, or more memory")
        return EXIT_BAD_INPUT
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else program_name()
        print_message(f"error: {error.format_message()}\nTry `{command} --help`.")
        return EXIT_BAD_INPUT
    except typer.Abort:
        return EXIT_INTERRUPTED
    return code or 0


def _command_first(arguments: list[str]) -> list[str]:
    """As with kubectl, `--context x status` is `status --context x`: a command without it refuses it."""
    at = 0
    while at < len(arguments) and arguments[at].startswith(_CLUSTER_OPTIONS):
        at += 2 if arguments[at] in _CLUSTER_OPTIONS else 1
    return [*arguments[at : at + 1], *arguments[:at], *arguments[at + 1 :]]


def _style_help(group: Any) -> None:
    from typer import rich_utils

    from plimsoll.reports.formats.text.console import new_console

    for command in (group, *group.commands.values()):
        for option in command.get_params(typer.Context(command, help_option_names=HELP_OPTIONS)):
            if getattr(option, "is_flag", False):
                option.metavar = ""  # not <bool>: it takes no value
    console = new_console()
    rich_utils.MAX_WIDTH, rich_utils.FORCE_TERMINAL = console.width, console.is_terminal
    rich_utils.COLOR_SYSTEM = "auto" if console.color_system else None


def _prepare_streams() -> None:
    """Files and pipes get UTF-8, which JSON and YAML demand. A terminal gets what it can show."""
    codecs.register_error("lookalike", _lookalike)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            keeps_encoding = stream.isatty() or os.environ.get("PYTHONIOENCODING")
            stream.reconfigure(encoding=None if keeps_encoding else "utf-8", errors="lookalike")


def _lookalike(error: UnicodeError) -> tuple[str, int]:
    """One character for each, so that columns stay aligned."""
    assert isinstance(error, UnicodeEncodeError)
    bare = (unicodedata.normalize("NFD", each)[0] for each in error.object[error.start : error.end])
    return "".join(_LOOKALIKES.get(each, each if each.isascii() else "?") for each in bare), error.end
