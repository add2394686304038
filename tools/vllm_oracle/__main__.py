"""Says whether vLLM accepts some commands on GPUs that are not there, as one line of JSON for each.

Exits with 0 if all are accepted, 1 if any is refused, 2 on bad input, and otherwise 3: some are unjudged.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from plimsoll.errors import PlimsollError
from tools.vllm_oracle.cases import Case
from tools.vllm_oracle.client import ask
from tools.vllm_oracle.manifests import rendered


def _read_cases(lines: Iterable[str]) -> Iterator[Case]:
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield Case.from_json(json.loads(line))
        except (ValueError, TypeError, KeyError) as error:
            raise PlimsollError(f"line {number} is not a case: {error!r}") from None


def main() -> int:
    """Cases come from the manifests, or else from stdin."""
    parser = argparse.ArgumentParser(prog="python -m tools.vllm_oracle", description=__doc__)
    parser.add_argument("-f", dest="files", action="append", help="manifests, as for `plimsoll render`")
    parser.add_argument("--configs", type=Path, help="a folder with OWNER--NAME.json or OWNER--NAME/")
    parser.add_argument("--vllm", type=Path, default=os.environ.get("VLLM"), help="the program ($VLLM)")
    parser.add_argument("--log", type=Path, help="a file to add vLLM's log and the tracebacks to")
    options = parser.parse_args()
    if not (options.vllm and options.vllm.with_name("python").exists()):
        parser.error("give --vllm a `vllm` with a `python` beside it: tools/build_vllm.py prints one")
    verdicts = set()
    with tempfile.TemporaryDirectory(prefix="vllm-oracle-") as scratch:
        try:
            if options.files:
                cases = [each.case for each in rendered(options.files, options.configs, Path(scratch))]
            else:
                cases = list(_read_cases(sys.stdin))
        except PlimsollError as error:
            parser.error(str(error))
        for answer in ask(cases, options.vllm, options.log):
            print(json.dumps(asdict(answer)), flush=True)
            verdicts.add(answer.verdict)
    return 1 if "refused" in verdicts else 3 if "unjudged" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
