"""Tells a refusal by vLLM from a failure of the pretence."""

import dis
import re
import traceback
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from tools.vllm_oracle.cases import Verdict

# vLLM catches some failed imports and raises later, with only their text.
_ABOUT_THE_INSTALLATION = re.compile(r"ImportError|ModuleNotFoundError|OSError|not installed|pip install")
_ABOUT_THE_PRETENCE = re.compile(r"\bmeta\b|skip.tokenizer.init")
# A model's real repository has files that its folder here lacks.
_READERS_OF_FILES = ("/vllm/transformers_utils/", "/vllm/tokenizers/")


class UnjudgedError(Exception):
    """The case needs something that is not pretended."""


class StoppedError(Exception):
    """A failure whose blame is settled. Unlike its cause, it can cross to another process."""

    def __init__(self, verdict: Verdict, step: str, reason: str, raised_at: str = "") -> None:
        super().__init__(verdict, step, reason, raised_at)
        self.verdict, self.step, self.reason, self.raised_at = verdict, step, reason, raised_at


def stopped(error: BaseException, step: str) -> StoppedError:
    """Refused only if `error` and all its causes come from a `raise` or `assert` in vLLM's own code."""
    if isinstance(error, StoppedError):
        return error
    traceback.print_exception(error)
    chain = list(_chain(error))
    origin = chain[-1] if _is_validation(error) else error
    frame = traceback.extract_tb(origin.__traceback__ or error.__traceback__)[-1]
    reason = f"{type(origin).__name__}: {str(origin) or frame.line}"
    is_refusal = (
        all(map(_is_deliberate, chain))
        and not _ABOUT_THE_INSTALLATION.search(reason)
        and not _ABOUT_THE_PRETENCE.search(reason)
        and not any(each in frame.filename for each in _READERS_OF_FILES)
        and step != "weights"  # these checks look at values, which are made up
    )
    place = f"{frame.filename.rpartition('site-packages/')[2]}:{frame.lineno}"
    return StoppedError("refused" if is_refusal else "unjudged", step, reason, place)


def _is_validation(error: BaseException) -> bool:
    return type(error).__module__.startswith("pydantic_core")


def _chain(error: BaseException) -> Iterator[BaseException]:
    yield error
    causes = [error.__cause__ or error.__context__]
    if _is_validation(error):
        causes += [each.get("ctx", {}).get("error") for each in error.errors()]
    for cause in causes:
        if isinstance(cause, BaseException):
            yield from _chain(cause)


def _is_deliberate(error: BaseException) -> bool:
    if _is_validation(error):
        return True  # a bound that vLLM declares on a field, or a wrapper of the next in the chain
    last = error.__traceback__
    if last is None or isinstance(error, ImportError | OSError | AttributeError | MemoryError):
        return False
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    in_vllm = Path(code.co_filename).is_relative_to(Path(find_spec("vllm").origin).parent)
    return in_vllm and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
