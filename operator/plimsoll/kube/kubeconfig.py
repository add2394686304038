"""Which cluster a command reads. The Kubernetes client does the logging in."""

import os
from pathlib import Path

from plimsoll.errors import PlimsollError

_DEFAULT_PATH = "~/.kube/config"
_MOST_NAMES = 10


def use_kubeconfig(path: str) -> None:
    """In place of KUBECONFIG, for this process."""
    if not os.path.isfile(os.path.expanduser(path)):  # noqa: PTH111, PTH113 (pathlib raises on odd paths)
        raise PlimsollError(f"there is no file {path!r}: give --kubeconfig the path of a kubeconfig")
    os.environ["KUBECONFIG"] = path


def context_names() -> list[str]:
    """Of all the kubeconfig's files. One that cannot be read has none."""
    import yaml

    names: set[str] = set()
    for path in filter(None, _paths().split(os.pathsep)):
        try:
            contexts = yaml.safe_load(Path(path).expanduser().read_bytes())["contexts"]
            names.update(str(each["name"]) for each in contexts)
        except (OSError, RuntimeError, yaml.YAMLError, TypeError, KeyError):
            continue
    return sorted(names)


def check_context(name: str) -> None:
    """Refuses one that the kubeconfig lacks, and names those that it has."""
    from difflib import get_close_matches

    if name not in (names := context_names()):
        listed = list(dict.fromkeys((*get_close_matches(name, names), *names)))
        fix = f"use one of {', '.join(listed[:_MOST_NAMES])}{', ...' * (len(listed) > _MOST_NAMES)}"
        raise PlimsollError(
            f"there is no context {name!r} in {_paths()}: "
            f"{fix if names else 'name a kubeconfig that has it with --kubeconfig or KUBECONFIG'}"
        )
    os.environ["KUBECONFIG"] = _paths()  # in a pod, its own cluster would win otherwise


def _paths() -> str:
    return os.environ.get("KUBECONFIG") or _DEFAULT_PATH
