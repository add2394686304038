"""`--max-monthly-cost`: the amount as people write it, and whether the plans keep to it."""

import re
from dataclasses import dataclass

from plimsoll.api.base import Object
from plimsoll.errors import PlimsollError
from plimsoll.preview.plans import Plans

# No leading zero: 000 is what a shell makes of an unquoted $5000. No 5.000: it may mean 5000.
_AMOUNT = re.compile(
    r"\$?(0|[1-9][0-9]{0,11}|[1-9][0-9]{0,2}(?:,[0-9]{3}){1,3})(?:(\.[0-9]{1,2})|(\.[0-9]{1,6})?([kKM]))?"
)
_FACTORS = {None: 1, "k": 10**3, "K": 10**3, "M": 10**6}


def parse_amount(text: str) -> float:
    """`5000`, `5,000`, `$5000`, `4999.50` or `5k`."""
    match = _AMOUNT.fullmatch(text.strip())
    if not match:
        raise PlimsollError(
            f"--max-monthly-cost {text!r} is not an amount: write it like 5000, 5,000 or 5k "
            "(a shell needs single quotes around '$5000')"
        )
    return round(float(match[1].replace(",", "") + (match[2] or match[3] or "")) * _FACTORS[match[4]], 2)


def _money(amount: float) -> str:
    return f"${amount:,.2f}".removesuffix(".00")


@dataclass(frozen=True, slots=True)
class CostLimit:
    """A limit on a month of all the plans. New nodes and the files' reservations count whole."""

    limit: float
    plans: Plans

    @property
    def excess(self) -> float:
        """Above zero when the limit is broken."""
        return round(self.plans.cost_per_month_committed + self.plans.cost_per_month_to_come - self.limit, 2)

    @property
    def is_exceeded(self) -> bool:
        """A cost equal to the limit passes."""
        return self.excess > 0

    @property
    def message(self) -> str:
        """The verdict, and by how much."""
        plans = self.plans
        cost = plans.cost_per_month_committed
        how = f"{_money(abs(self.excess))} {'over' if self.is_exceeded else 'under'}" if self.excess else "at"
        total = cost + plans.cost_per_month_to_come
        words = f"{_money(total)} a month is {how} the limit of {_money(self.limit)}."
        if idle := round(cost - plans.cost_per_month, 2):
            is_reserved = any(pool.spec.reserved_nodes for pool in plans.costs.pools)
            which = "Reserved and new" if is_reserved else "New"
            words += f" {which} nodes count at their full price: {_money(idle)} is for their idle GPUs."
        if to_come := plans.cost_per_month_to_come:
            words += f" {_money(to_come)} is for replicas that autoscaling adds at the declared traffic."
        if not all(each.is_placed for each in plans.deployments):
            words += " What cannot be placed is not counted."
        if plans.has_reference_prices:
            words += " Some prices are placeholders: set pricePerGPUHour in each GPUPool."
        return words

    def to_object(self) -> Object:
        """As `plimsoll plan -o json` prints it."""
        return {
            "limit": self.limit,
            "exceeded": self.is_exceeded,
            "overBy": max(0.0, self.excess),
            "message": self.message,
        }
