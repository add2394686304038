"""Code for vLLM's own process. Pods carry the text, so an edit restarts every model that has the module."""

from importlib.resources import files

DRAIN, KEY, ADAPTERS, FETCH = "plimsoll_drain", "plimsoll_key", "plimsoll_adapters", "plimsoll_fetch"
SOURCES = {
    name: files(__name__).joinpath(f"{name}.py").read_text(encoding="utf-8")
    for name in (DRAIN, KEY, ADAPTERS, FETCH)
}
# As plimsoll_adapters has them, which pure code does not import.
ADAPTERS_VARIABLE, ADAPTER_METRIC, ADAPTER_WAIT_SECONDS = "PLIMSOLL_ADAPTERS", "plimsoll_pod_adapter", 120
