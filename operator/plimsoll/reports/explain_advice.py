"""The last part of an explanation in the terminal: what would cost less."""

from rich.console import Console

from plimsoll.explanation.facts import SAVINGS_REMARK, no_saving_words, offer_facts, offer_title
from plimsoll.explanation.model import BreakEven, Explanation, Savings
from plimsoll.messages.figures import dollars, tokens_words
from plimsoll.reports.terminal import print_facts, print_heading, print_row

_INDENT = "  "


def print_advice(console: Console, explanation: Explanation) -> None:
    """The parts that it has."""
    if explanation.savings:
        _print_savings(console, explanation.savings)
    if explanation.cost_by_load:
        print_heading(console, "At other loads")
        print_row(console, _INDENT, explanation.cost_by_load.summary)
    if explanation.break_even:
        _print_break_even(console, explanation.break_even)


def _print_savings(console: Console, savings: Savings) -> None:
    print_heading(console, "Ways to pay less", SAVINGS_REMARK)
    for each in savings.offers:
        print_row(console, _INDENT, offer_title(each), "bold")
        print_facts(console, offer_facts(each), _INDENT * 2)
    if savings.no_saving:
        print_row(console, _INDENT, no_saving_words(savings))
    for note in savings.notes:
        print_row(console, _INDENT, note, "dim")


def _print_break_even(console: Console, found: BreakEven) -> None:
    print_heading(console, "Against a managed API")
    print_row(console, _INDENT, found.summary)
    fixed = f", {dollars(found.fixed_per_month)} of it fixed" * bool(found.fixed_per_month)
    print_row(
        console,
        _INDENT,
        f"The declared load is {tokens_words(found.declared_tokens_per_day)} {found.counted} tokens a day: "
        f"{dollars(found.api_per_month)} a month from the API, "
        f"{dollars(found.self_hosted_per_month)} self-hosted{fixed}.",
    )
    for assumption in found.assumptions:
        print_row(console, f"{_INDENT}- ", assumption, "dim")
