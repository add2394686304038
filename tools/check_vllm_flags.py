"""Checks the command lines that we write, and the way we read users' flags, against real vLLM releases.

    python tools/check_vllm_flags.py 0.19.0 0.35.0 [--sources FOLDER] [--record]

Each wheel is downloaded (up to 400 MB) and read, never installed or imported. FOLDER keeps the unpacked
sources between runs. --record stores what was found, and tests/workload/test_releases.py then holds us to it.
"""

import argparse
import ast
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.record import LATEST_POD_VERSION, PlanRecord
from plimsoll.api.validation import SpecError, parse_spec
from plimsoll.errors import PlimsollError
from plimsoll.sizing.architecture.model import shape_from_json
from plimsoll.sizing.legality import EXPERT_PARALLEL_SINCE, NODES_SINCE
from plimsoll.vllm.flags import read_flags
from plimsoll.vllm.image import Image
from plimsoll.vllm.known_flags import KNOWN_FLAGS
from plimsoll.vllm.releases import REMOVED_FLAGS, parse_version
from plimsoll.workload.args import check_release, engine_args

_TESTS = Path(__file__).parents[1] / "tests" / "workload"
_RECORDED = _TESTS / "vllm_releases.json"
_PLATFORMS = ("manylinux1", "manylinux_2_24", "manylinux_2_28", "manylinux_2_31", "manylinux_2_35")
# The names under which vLLM lists the values of a flag.
_CHOICE_LISTS = {
    "--convert": ("ConvertType",),
    "--kv-cache-dtype": ("CacheDType",),
    "--load-format": ("LoadFormats", "LoadFormat"),
    "--quantization": ("QuantizationMethods", "QUANTIZATION_METHODS"),
    "--runner": ("RunnerType",),
    "--task": ("TaskOption",),
}
_CHOICE_FILES = (
    "config.py",
    "config/*.py",
    "model_executor/layers/quantization/__init__.py",
    "model_executor/model_loader/__init__.py",
)


@dataclass(frozen=True)
class Release:
    """What a release takes: `--flag`, `-short=--flag`, `--flag:value`, `s3://` and `cuda:13`."""

    version: str
    facts: frozenset[str]


def download(version: str, folder: Path) -> None:
    """Unpacks the release's Python files into `folder`."""
    with tempfile.TemporaryDirectory() as wheels:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        command += [f"--platform={platform}_x86_64" for platform in _PLATFORMS]
        subprocess.run([*command, "--python-version=3.12", "--dest", wheels, f"vllm=={version}"], check=True)
        with zipfile.ZipFile(next(Path(wheels).glob("*.whl"))) as wheel:
            wheel.extractall(folder, [name for name in wheel.namelist() if name.endswith(".py")])


def read_release(version: str, package: Path) -> Release:
    """Reads the unpacked `vllm` package."""
    facts: set[str] = set()
    parsers = [package / "engine/arg_utils.py", *package.glob("entrypoints/cli/serve.py")]
    for file in (*parsers, *package.glob("entrypoints/*/cli_args.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            facts.update(_flag_facts(node))
    for file in (file for pattern in _CHOICE_FILES for file in package.glob(pattern)):
        for node in ast.parse(file.read_text()).body:
            facts.update(_choice_facts(node))
    if runai := next(package.glob("transformers_utils/runai_utils.py"), None):
        facts.update(re.findall(r"\w+://", runai.read_text().partition("SUPPORTED_SCHEMES")[2].split("]")[0]))
    elif any(package.glob("transformers_utils/s3_utils.py")):
        facts.add("s3://")
    cuda = re.search(r'VLLM_MAIN_CUDA_VERSION: str = "(\d+)', (package / "envs.py").read_text())
    return Release(version, frozenset({*facts, f"cuda:{cuda[1] if cuda else 12}"}))


def _texts(node: ast.AST) -> list[str]:
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def _flag_facts(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.ClassDef) and node.name.endswith("FrontendArgs"):
        fields = (ast.unparse(each.target) for each in node.body if isinstance(each, ast.AnnAssign))
        yield from (f"--{name.replace('_', '-')}" for name in fields)
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".add_argument"):
        names = [str(each.value) for each in node.args if isinstance(each, ast.Constant)]
        long = [name for name in names if name.startswith("--")]
        yield from long
        yield from (f"{name}={long[0]}" for name in names if long and re.match(r"-\w", name))
        for keyword in node.keywords:
            if keyword.arg == "choices" and long and long[0] in _CHOICE_LISTS:
                yield from (f"{long[0]}:{value}" for value in _texts(keyword.value))


def _choice_facts(node: ast.stmt) -> Iterator[str]:
    name = re.match(r"(?:class )?(\w+)", ast.unparse(node))
    for flag, lists in _CHOICE_LISTS.items():
        if name and name[1] in lists:
            yield from (f"{flag}:{value}" for value in _texts(node) if re.fullmatch(r"[-\w]+", value))


def command_lines(image: Image) -> Iterator[list[str]]:
    """Every variety of arguments that we would give this image."""
    stored = PlanRecord.model_validate_json((_TESTS / "stored_record.json").read_text())
    stored = stored.model_copy(update={"pod_version": LATEST_POD_VERSION})
    sources = [None, {"volume": {"emptyDir": {}}}, *({"uri": f"{each}://b/m"} for each in ("s3", "gs", "az"))]
    for task, source, precision in product((None, "generate", "embed", "score"), sources, ("bf16", "fp8")):
        model = {"id": "org/model", "revision": "v1", "task": task, "source": source, "trustRemoteCode": True}
        spec = parse_spec(InferenceDeploymentSpec, {"model": model})
        record = stored.model_copy(update={"weights": precision, "kv_cache": precision})
        try:
            check_release(spec, {}, shape_from_json(record.model_shape), image)
        except SpecError:
            continue
        yield engine_args(spec, {}, record, image)
    spec = parse_spec(InferenceDeploymentSpec, {"model": {"id": "org/model"}})
    yield engine_args(spec, {}, stored.model_copy(update={"pipeline_parallel": 2}), image)
    if image.is_at_least(EXPERT_PARALLEL_SINCE):
        yield engine_args(spec, {}, stored.model_copy(update={"expert_parallel": True}), image)
    if image.is_at_least(NODES_SINCE):
        group = stored.model_copy(update={"pipeline_parallel": 2, "nodes": 2})
        yield from (engine_args(spec, {}, group, image, worker=worker) for worker in (False, True))


def problems(release: Release) -> list[str]:
    """Where we and this release disagree."""
    return sorted({*_writing_problems(release), *_reading_problems(release)})


def _writing_problems(release: Release) -> Iterator[str]:
    image = Image("vllm/vllm-openai", parse_version(release.version))
    for args in command_lines(image):
        needed = [re.sub("^--no-", "--", arg) for arg in args if arg.startswith("--")]
        needed += [f"{flag}:{value}" for flag, value in pairwise(args) if flag in _CHOICE_LISTS]
        needed += re.findall(r"^\w+://", args[0])
        yield from (f"it does not take {each}" for each in needed if each not in release.facts)
    if (image.min_driver_major >= 580) != ("cuda:13" in release.facts):
        yield f"its CUDA version does not go with driver {image.min_driver_major}"


def _reading_problems(release: Release) -> Iterator[str]:
    for fact in release.facts:
        if not fact.startswith("-") or ":" in fact:
            continue
        spelling, _, long = fact.partition("=")
        meant = (long or spelling).removeprefix("--").replace("device-memory", "gpu-memory")
        try:
            read = set(read_flags([spelling]))
        except PlimsollError as error:
            read = {str(error)}
        # -O was short for --compilation-config, and a level means the same to both.
        if spelling != "-O" and read != {meant} & KNOWN_FLAGS:
            yield f"we read {fact} as {sorted(read)}"
    for name, (gone_by, _) in REMOVED_FLAGS.items():
        if parse_version(release.version) >= gone_by and f"--{name}" in release.facts:
            yield f"it still takes --{name}"


def recorded_releases() -> list[Release]:
    """The releases stored by --record, oldest first."""
    releases, facts = [], frozenset[str]()
    for version, change in (json.loads(_RECORDED.read_text()) if _RECORDED.exists() else {}).items():
        facts = facts.union(change["added"].split()).difference(change["removed"].split())
        releases.append(Release(version, facts))
    return releases


def _record(found: list[Release]) -> None:
    releases = {release.version: release.facts for release in (*recorded_releases(), *found)}
    changes, before = {}, frozenset[str]()
    for version in sorted(releases, key=parse_version):
        now = releases[version]
        changes[version] = {
            "added": " ".join(sorted(now - before)),
            "removed": " ".join(sorted(before - now)),
        }
        before = now
    _RECORDED.write_text(json.dumps(changes, indent=1) + "\n")


def main() -> int:
    """Prints a verdict for each release. Exits with 1 if there is a problem."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("versions", nargs="+", metavar="VERSION")
    parser.add_argument("--sources", type=Path, metavar="FOLDER")
    parser.add_argument("--record", action="store_true")
    options = parser.parse_args()
    releases, failed = [], False
    with tempfile.TemporaryDirectory() as scratch:
        for version in options.versions:
            folder = (options.sources or Path(scratch)) / version
            if not folder.exists():
                download(version, folder)
            releases.append(read_release(version, folder / "vllm"))
            found = problems(releases[-1])
            print(f"{version}: {'; '.join(found) or 'ok'}", flush=True)
            failed |= bool(found)
    if options.record:
        _record(releases)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
