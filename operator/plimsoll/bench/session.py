"""Runs a bench at a terminal: progress, Ctrl-C, and a result file that is whole at every moment."""

import asyncio
import gc
import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from time import monotonic

from rich.console import Console
from rich.live import Live
from rich.text import Text

from plimsoll.bench.result import Result
from plimsoll.bench.run import Run, Settings
from plimsoll.bench.wording import load_words, stage_line
from plimsoll.errors import PlimsollError

_REFRESH_SECONDS = 0.25
_BAR_WIDTH = 20


def run_and_report(settings: Settings, show: Callable[[Result], None], output_file: Path | None) -> int:
    """The exit status: 1 if no request succeeded, 128 and the signal's number if one ended the run."""
    if output_file:
        _check_writable(output_file)
    run = Run(settings)
    # A full collection would walk all that was imported, and show as a pause in every stream.
    gc.freeze()
    try:
        stopped_by = asyncio.run(_attend(run, output_file))
    finally:
        gc.unfreeze()
    if result := run.result():
        try:
            show(result)
        finally:  # a closed pipe must not cost the run
            if output_file and result.stages:
                _store(result, output_file)
    if stopped_by:
        return 128 + stopped_by
    if not any(each.succeeded for each in run.stages):
        print("error: no request succeeded; the warnings say how they failed", file=sys.stderr)
        return 1
    return 0


async def _attend(run: Run, output_file: Path | None) -> int:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    signals = []

    def after_stage() -> None:
        console.print(stage_line(len(run.stages), run.stages[-1]), soft_wrap=True)
        if output_file and (result := run.result()):
            try:
                _store(result, output_file)
            except PlimsollError as error:  # the stages are still printed at the end
                console.print(f"warning: {error}", soft_wrap=True)

    def stop(number: int) -> None:
        signals.append(number)
        work.cancel()

    work = asyncio.create_task(run.execute(after_stage))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop, number)
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    try:
        if console.is_terminal:
            live.start()
        while not work.done():
            if live.is_started:
                live.update(Text(_progress(run), no_wrap=True), refresh=True)
            await asyncio.wait([work], timeout=_REFRESH_SECONDS)
    finally:
        live.stop()
    if not work.cancelled():
        work.result()
    return signals[0] if signals else 0


def _progress(run: Run) -> str:
    if not run.current:
        return "" if run.stages else "Probing the server..."
    role, driver = run.current
    if driver.opened_at is None:
        phase = "warming up"
    elif driver.timing.requests:
        phase = f"{driver.timing.requests:,} requests"
    elif driver.closed_at is None:
        elapsed, seconds = monotonic() - driver.opened_at, driver.timing.seconds
        filled = min(_BAR_WIDTH, int(_BAR_WIDTH * elapsed / seconds))
        phase = f"[{'#' * filled:-<{_BAR_WIDTH}}] {elapsed:.0f}/{seconds:.0f} s"
    else:
        phase = "finishing"
    load = load_words(driver.load.kind == "concurrency", driver.load.amount)
    return (
        f"Stage {len(run.stages) + 1}, {role}, {load}: {phase}  {driver.in_flight:,} open, "
        f"{len(driver.samples):,} ended, {driver.failures:,} failed"
    )


def _check_writable(path: Path) -> None:
    # Found out now, and not after half an hour of load.
    if path.suffix.lower() in (".html", ".htm"):
        raise PlimsollError(f"--output-file keeps JSON: for a page, write `-o html > {path}`")
    try:
        fine = (
            not path.is_dir()
            and path.parent.is_dir()
            and os.access(path if _is_special(path) else path.parent, os.W_OK)
        )
    except OSError:
        fine = False
    if not fine:
        raise PlimsollError(
            f"cannot write {path}: give --output-file a file in a folder that you may write to"
        )


def _is_special(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_file())


def _store(result: Result, path: Path) -> None:
    text = json.dumps(result.to_object(), indent=2) + "\n"
    try:
        if _is_special(path):  # a rename would replace the link or the device
            path.write_text(text)
            return
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        partial.write_text(text)
        partial.replace(path)
    except OSError as error:
        raise PlimsollError(f"cannot write {path}: {error.strerror}") from None
