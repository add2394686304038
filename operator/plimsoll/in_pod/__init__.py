"""ASGI middleware for vLLM's own process. Pods carry the text, so any edit to it restarts every model."""

from importlib.resources import files

DRAIN, KEY = "plimsoll_drain", "plimsoll_key"
SOURCES = {name: files(__name__).joinpath(f"{name}.py").read_text(encoding="utf-8") for name in (DRAIN, KEY)}
