"""The vLLM image, and what follows from its version."""

import re
from dataclasses import dataclass

from plimsoll.sizing.replica import DEFAULT_VLLM_VERSION, Version
from plimsoll.vllm.releases import CUDA_13_SINCE, OLDEST_VERSION, parse_version

DEFAULT_IMAGE = "vllm/vllm-openai:v{}.{}.{}".format(*DEFAULT_VLLM_VERSION)

# CUDA runs on any driver of its major version.
_CUDA_12_DRIVER, _CUDA_13_DRIVER = 525, 580


@dataclass(frozen=True, slots=True)
class Image:
    """An image. Without a version, it is given only flags that every release takes."""

    name: str
    version: Version | None

    def is_at_least(self, version: Version) -> bool:
        """Whether it is known to be that release or a later one."""
        return self.version is not None and self.version >= version

    def is_before(self, version: Version) -> bool:
        """Whether it is known to be older than that release."""
        return self.version is not None and self.version < version

    @property
    def min_driver_major(self) -> int:
        """The oldest NVIDIA driver branch that runs it."""
        if re.search(r"cu(da)?-?13", _tag(self.name)):
            return _CUDA_13_DRIVER
        if re.search(r"cu(da)?-?12", _tag(self.name)):
            return _CUDA_12_DRIVER
        newest = self.version is None and re.search(r"/vllm-openai(:latest|:nightly[-\w]*)?$", self.name)
        return _CUDA_13_DRIVER if newest or self.is_at_least(CUDA_13_SINCE) else _CUDA_12_DRIVER


def _tag(name: str) -> str:
    return name.partition("@")[0].rpartition("/")[2].partition(":")[2]


def read_image(name: str, stated_version: str | None = None) -> Image:
    """Takes the version from a tag such as `v0.19.0-cu130`, unless it is stated."""
    return Image(name, parse_version(stated_version) if stated_version else _tagged_version(name))


def _tagged_version(name: str) -> Version | None:
    """Other projects number their images too, and a wrong version gives flags that stop the server."""
    repository, tag = name.partition("@")[0].rpartition("/")[2].partition(":")[0], _tag(name)
    if repository == "vllm-openai" and re.match(r"v\d{1,3}\.\d{1,3}\.\d{1,3}(?!\d)", tag):
        return parse_version(tag)
    match = re.search(r"(?<![\d.])0\.\d{1,3}\.\d{1,3}(?!\d)", tag)
    if match and "vllm" in name.lower() and parse_version(match[0]) >= OLDEST_VERSION:
        return parse_version(match[0])
    return None
