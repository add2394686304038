"""The program that runs in vLLM's environment: cases on stdin, answers on stdout, vLLM's log on stderr.

vLLM reads the compute capability and its variables while it is imported, so all the cases must share those.
"""

import gc
import importlib
import json
import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from dataclasses import asdict
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tools.vllm_oracle.blame import UnjudgedError, stopped
from tools.vllm_oracle.cases import Answer, Case
from tools.vllm_oracle.driver import load_empty_driver

if TYPE_CHECKING:
    from tools.vllm_oracle.device import Node

_CASE_SECONDS = 600
# Most cases need these, and would each import them.
_COMMON_MODULES = (
    "tools.vllm_oracle.engine",
    "vllm.v1.worker.gpu.model_runner",
    "vllm.v1.attention.backends.flash_attn",
    "vllm.v1.attention.backends.flashinfer",
    "vllm.v1.core.sched.async_scheduler",
    "vllm.model_executor.models.transformers",
)


def _stay_offline(event: str, _: Any) -> None:
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise UnjudgedError("vLLM asked for the network, and every model must be a folder here")


def _import_vllm(case: Case) -> "Node":
    load_empty_driver()
    import torch._dynamo  # noqa: F401  it wraps functions of torch.cuda that are replaced next

    from tools.vllm_oracle.device import Node, pretend_gpus

    node = Node(case.gpu)
    pretend_gpus(node)

    from vllm import platforms

    platforms.resolve_current_platform_cls_qualname = lambda: "vllm.platforms.cuda.NonNvmlCudaPlatform"
    for name in _COMMON_MODULES:
        importlib.import_module(name)

    from vllm.model_executor.layers.quantization import get_quantization_config
    from vllm.model_executor.models import registry

    from tools.vllm_oracle.arguments import parser

    registry._run_in_subprocess = lambda inspect: inspect()  # a new interpreter would find no GPU
    get_quantization_config("fp8")  # imports every method
    parser()
    gc.freeze()
    return node


def _judge(case: Case, node: "Node", pipe: Connection) -> None:
    from vllm import __version__

    from tools.vllm_oracle.arguments import config_of
    from tools.vllm_oracle.engine import start_engine

    os.setpgid(0, 0)
    node.gpu, node.count = case.gpu, case.gpus
    found: dict[str, Any] = {"vllm_version": __version__}
    try:
        if not Path(case.model, "config.json").is_file():
            raise UnjudgedError(f"there is no config.json in {case.model}")
        start_engine(config_of(case), node, case, found)
        pipe.send(Answer(case.id, "accepted", **found))
    except Exception as error:
        end = stopped(error, "arguments")
        pipe.send(Answer(case.id, end.verdict, end.step, end.reason, end.raised_at, **found))


def _judge_apart(case: Case, node: "Node") -> Answer:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_judge, args=(case, node, theirs))
    process.start()
    theirs.close()
    try:
        if ours.poll(_CASE_SECONDS):
            return ours.recv()
        return Answer(case.id, "unjudged", reason=f"no answer in {_CASE_SECONDS} s")
    except EOFError:
        return Answer(case.id, "unjudged", reason="the process died")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()


def main() -> None:
    """Import once, then fork for each case."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # vLLM logs to stdout
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the running case's group is ended too
    sys.addaudithook(_stay_offline)
    cases = [Case.from_json(json.loads(line)) for line in sys.stdin]
    node = _import_vllm(cases[0])
    for case in cases:
        print(json.dumps(asdict(_judge_apart(case, node))), file=answers, flush=True)


if __name__ == "__main__":
    main()
