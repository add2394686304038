"""The bill as a table and a sentence, for `status` and `plan`."""

from plimsoll.fleet.statement import Amounts, Line, Statement
from plimsoll.messages.figures import NO_FIGURE
from plimsoll.reports.model import Column, Cut, Name, Row, Strong, Table, Words

_UNNAMED = {
    "Deployments": "(no such label)",
    "OtherPods": "(other pods)",
    "UnavailableNodes": "(unavailable nodes)",
    "Idle": "(idle)",
}
_AMOUNTS = {
    "Used": "used_per_month",
    "Idle reserved": "idle_reserved_per_month",
    "Overflow": "overflow_per_month",
    "$/month": "cost_per_month",
}


def bill_table(statement: Statement, *, in_capitals: bool = False) -> Table:
    """Its lines and their total. Columns that nothing is known of are left out."""
    amounts = {title: name for title, name in _AMOUNTS.items() if getattr(statement.total, name) is not None}
    has_nodes = any(each.nodes is not None for each in statement.lines)
    label = statement.by.partition("=")[2]
    titles = ["Nodes", "Reserved"] * has_nodes + list(amounts)
    columns = [
        Column(label or (statement.by.upper() if in_capitals else statement.by.capitalize())),
        *(Column(title.upper() if in_capitals else title, "figure") for title in titles),
    ]

    def figures(line: Amounts) -> list[str]:
        return [f"{getattr(line, name):,.0f}" for name in amounts.values()]

    rows = [Row([_name(each), *_nodes(each) * has_nodes, *figures(each)]) for each in statement.lines]
    if len(rows) > 1:
        rows.append(Row([Strong("Total"), *["", ""] * has_nodes, *figures(statement.total)]))
    return Table(columns, rows, Cut(0.2, "more line"))


def _name(line: Line) -> Words:
    return _UNNAMED[line.kind] if line.name is None else Name(line.name or '""')


def _nodes(line: Line) -> list[str]:
    return [NO_FIGURE if each is None else f"{each:,}" for each in (line.nodes, line.reserved_nodes)]


def bill_words(total: Amounts) -> str:
    """`$9,000 a month: $5,000 used, $1,000 idle reserved and $3,000 overflow ($500 of it idle)`."""
    words = f"${total.cost_per_month:,.0f} a month"
    if total.overflow_per_month is None:
        return words
    idle = total.idle_overflow_per_month
    if not (total.used_per_month or total.idle_reserved_per_month):
        return f"{words}, with nothing reserved" + f"; ${idle:,.0f} is for idle GPUs" * bool(idle)
    return (
        f"{words}: ${total.used_per_month:,.0f} used, ${total.idle_reserved_per_month:,.0f} idle reserved "
        f"and ${total.overflow_per_month:,.0f} overflow" + f" (${idle:,.0f} of it idle)" * bool(idle)
    )
