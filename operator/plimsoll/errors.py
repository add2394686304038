"""Errors that are the user's to fix. Each message names the cause and the way out."""


class PlimsollError(Exception):
    """Shown without a traceback. `reason` becomes the reason of a Stalled condition."""

    reason = "InvalidInput"


class UnsupportedModelError(PlimsollError):
    """A config.json that we cannot size."""

    reason = "UnsupportedModel"


class ModelNotFoundError(PlimsollError):
    """No source has a config for this model."""

    reason = "ModelNotFound"

    def __init__(self, message: str, *, without_guess: str | None = None) -> None:
        super().__init__(message)
        self.without_guess = without_guess or message  # for a caller with guesses of its own


class ModelGatedError(PlimsollError):
    """The Hub has the model, but wants a token that may read it."""

    reason = "ModelGated"


class HubUnreachableError(PlimsollError):
    """The Hub did not answer; asking again may work."""

    reason = "HubUnreachable"
