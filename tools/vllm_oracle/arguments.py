"""Runs `vllm serve` as far as its VllmConfig."""

import contextlib
import io
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from vllm.config import VllmConfig
from vllm.engine.arg_utils import EngineArgs
from vllm.entrypoints.cli import serve
from vllm.entrypoints.launchers import launcher
from vllm.utils.argparse_utils import FlexibleArgumentParser

from tools.vllm_oracle.blame import StoppedError, UnjudgedError
from tools.vllm_oracle.cases import Case

_USAGE_ERROR = 2


class _Configured(BaseException):
    """Carries the config out past vLLM's handlers, before it starts any process."""


@cache
def parser() -> FlexibleArgumentParser:
    """That of the `vllm` program, with its one command that matters here."""
    top = FlexibleArgumentParser(prog="vllm")
    serve.ServeSubcommand().subparser_init(top.add_subparsers(dest="subparser"))
    return top


def config_of(case: Case) -> VllmConfig:
    """The server's own checks come on the way, as do those of a headless worker."""
    create = EngineArgs.create_engine_config

    def configured(engine_args: EngineArgs, *args: Any, **kwargs: Any) -> NoReturn:
        if not any(Path(case.model).glob("tokenizer*")):
            engine_args.skip_tokenizer_init = True
        raise _Configured(create(engine_args, *args, **kwargs))

    def supervised(_: object) -> NoReturn:
        raise UnjudgedError("the supervisor of several data-parallel servers is not pretended")

    EngineArgs.create_engine_config = configured
    serve.run_dp_supervisor = supervised
    launcher.create_server_socket = launcher.create_server_unix_socket = lambda *_, **__: None
    try:
        with contextlib.redirect_stderr(io.StringIO()) as said:
            args = parser().parse_args(["serve", case.model, *case.args[1:]])
    except SystemExit as error:
        verdict = "refused" if error.code == _USAGE_ERROR else "unjudged"
        raise StoppedError(verdict, "arguments", said.getvalue().rpartition("error: ")[2].strip()) from None
    try:
        serve.ServeSubcommand().validate(args)
        serve.ServeSubcommand.cmd(args)
    except _Configured as done:
        return done.args[0]
    raise UnjudgedError("vLLM ended without configuring an engine")
