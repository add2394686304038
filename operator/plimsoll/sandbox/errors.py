"""The sandbox's own errors."""

from plimsoll.errors import PlimsollError


class SandboxError(PlimsollError):
    """The sandbox could not start, or one of its parts failed."""

    reason = "SandboxFailed"


class ContainerConfigError(Exception):
    """A container cannot be started as it is written. Its pod waits, and shows this message."""
