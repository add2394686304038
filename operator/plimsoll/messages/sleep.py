"""Words for a model that sleeps, or cannot."""

from plimsoll.messages.figures import HOURS_PER_MONTH

ASLEEP = "it is idle and has no replicas; a request wakes it"
OWN_KEY = (
    "it stays awake, as only vLLM knows its API key, and a caller without the key must wake nothing: "
    "move the key from --api-key or VLLM_API_KEY to endpoint.apiKeyFrom"
)
NO_IMAGE = (
    "it stays awake, as the operator does not know its own image, from which the waker runs: "
    "give the operator --waker-image, as the chart does"
)
_FOR_CALLERS = {"NoRoom": "there is no room for a replica", "Paused": "spec.paused is set"}


def costs(awake_per_hour: float, asleep_per_hour: float) -> str:
    """`$1,899 a month awake, and ~$1.00 asleep (for the waker pods)`."""
    awake, asleep = awake_per_hour * HOURS_PER_MONTH, asleep_per_hour * HOURS_PER_MONTH
    return f"${awake:,.0f} a month awake, and ~${asleep:,.2f} asleep (for the waker pods)"


def unreachable(namespace: str, name: str) -> str:
    """Of wakers that are not ready, or do not answer."""
    return (
        "it stays awake, as the operator does not hear from its wakers: see that the pods labelled "
        f"plimsoll.dev/helper=waker of {namespace}/{name} are ready, and that the operator can reach their "
        "port 8000"
    )


def for_callers(reason: str) -> str:
    """Callers may be outsiders, so names and logs are left to status."""
    cause = _FOR_CALLERS.get(reason, "its replicas do not start")
    return f"{cause} ({reason}); the InferenceDeployment's status says more"
