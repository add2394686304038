"""The troubleshooting page keeps up with the code."""

import re
from pathlib import Path

from plimsoll.messages.refusal import _REASONS as REASONS
from plimsoll.sizing.rejection import Verdict

REPOSITORY = Path(__file__).parents[2]
SOURCE = REPOSITORY / "operator" / "plimsoll"
REASON = re.compile(r'(?:\b(?:Notice|Diagnosis|Refusal|stalled|reconciling)\(\s*|\breason ?= ?)"([A-Z]\w+)"')
# Causes of a move, of which only the message is shown; and the reason that the monitoring page covers.
NOT_LISTED = {"NoSpareGPUs", "PoolCreated", "OutOfStock", "SpecChanged", "ReplanRequested", "Measured"}
NOT_LISTED |= {"Loaded", "Failed", "NotReported"}  # of one adapter, each shown with its message
LOSING_VERDICTS = {
    "NotOffered",
    "TooFewReplicas",
    "MayMissSLO",
    "CostsMore",
    "Slower",
    "LostTie",
    "NotWorthMoving",
}


def text_of(*paths):
    return "\n".join(path.read_text() for path in paths)


def test_troubleshooting_lists_every_reason_and_no_other():
    packages = ("api", "controller", "fleet", "messages", "models", "planning", "rollout", "workload")
    code = text_of(
        SOURCE / "errors.py", *(path for name in packages for path in (SOURCE / name).rglob("*.py"))
    )
    refusals = {REASONS.get(each, each.value) for each in Verdict} - LOSING_VERDICTS
    reasons = {*REASON.findall(code), *refusals}
    first_cells = re.findall(r"^\| (.*?) \|", text_of(REPOSITORY / "docs" / "troubleshooting.md"), re.M)
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == reasons - NOT_LISTED
