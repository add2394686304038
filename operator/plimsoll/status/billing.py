"""The bill from what the operator has written in status, as far as the user may read it. No I/O."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from plimsoll.api.base import Object
from plimsoll.api.pool_status import PoolBill
from plimsoll.api.resource import Key
from plimsoll.errors import PlimsollError
from plimsoll.fleet.bill import Bill, Holdings, by_the_gpu
from plimsoll.fleet.statement import Statement, by_owner, by_pool
from plimsoll.messages.figures import first_names

_GROUPING = re.compile(
    r"pool|namespace|label=([a-z0-9.-]{1,253}/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.A
)
_MOST_NAMES = 5


def check_grouping(by: str | None) -> None:
    """Raises PlimsollError for a `--by` that cannot be used."""
    if by is not None and not _GROUPING.fullmatch(by):
        raise PlimsollError(
            f"--by {by!r} is not a valid grouping: use pool, namespace, or label=KEY with the key of a "
            "label on the InferenceDeployments, as in label=team"
        )


def statement_of(
    by: str,
    resources: Sequence[Object],
    holdings: Holdings,
    pools: Mapping[str, PoolBill | None],
    *,
    deployments_only: bool,
) -> tuple[Statement, list[str]]:
    """With notes on what it lacks. A pool that has no bill is counted by the GPUs that the plans hold."""
    planned: Counter[str] = Counter()
    for held in holdings.values():
        planned.update(held)
    known = {name: each for name, each in pools.items() if each}
    bill = Bill({name: by_the_gpu(cost) for name, cost in planned.items()} | known, holdings)
    labels = {
        (metadata["namespace"], metadata["name"]): metadata.get("labels") or {}
        for metadata in (each["metadata"] for each in resources)
    }

    def name_of(key: Key) -> str | None:
        return key[0] if by == "namespace" else labels[key].get(by.removeprefix("label="))

    if by == "pool":
        statement = by_pool(bill, deployments_only=deployments_only)
    else:
        statement = by_owner(bill, by, name_of, deployments_only=deployments_only)
    unknown = sorted(({*planned} if deployments_only else {*planned, *pools}) - known.keys())
    if not unknown:
        return statement, []
    note = (
        f"The bill has only the deployments' own GPUs in {first_names(unknown, _MOST_NAMES)}: "
        "the rest is in a GPUPool's status, which is missing or which you may not read."
    )
    return statement if known else statement.without_split(), [note]
