"""`plimsoll plan -o markdown`, read back by a Markdown parser."""

import re
from dataclasses import replace
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

from plimsoll.preview.cost_limit import CostLimit
from plimsoll.preview.plans import Plans
from plimsoll.reports.formats.markdown import escaping
from plimsoll.reports.formats.markdown.render import as_markdown
from plimsoll.reports.formats.text.console import printable
from plimsoll.reports.plan import plan_report
from tests.cli.planning import planner as planner
from tests.manifests import LARGE, infd
from tests.planning.scenes import plans

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = [
    "a|b \\| c\\",
    "`x` ``` `|`",
    "<img src=x> </details> <!-- &amp;",
    "[a](https://example.com) ![b](c) www.example.com me@example.com",
    "@octocat @org/team #1 GH-2 org/repo#3 :smile: $x$",
    "one\n\n# two\r| three \u202e\x1b[2J",
    "**a** _b_ ~~c~~ [^d]",
]


def rows(document):
    """The table's cells, as the text that a reader sees."""
    tokens, found = PARSER.parse(document), []
    for before, token in pairwise(tokens):
        if token.type == "tr_open":
            found.append([])
        elif before.type in ("th_open", "td_open"):
            found[-1].append("".join(each.content for each in token.children).replace("<br>", "\n"))
    return found


@pytest.mark.parametrize("escape", [escaping.text, escaping.code])
@pytest.mark.parametrize("words", HOSTILE)
def test_users_text_stays_text(escape, words):
    document = f"| a | b |\n|-|-|\n| {escape(words)} | end |"
    shown, end = rows(document)[1]
    assert (shown.replace(" ", ""), end) == (printable(words).replace(" ", ""), "end")
    parts = [part for token in PARSER.parse(document) for part in token.children or ()]
    assert {part.type for part in parts} <= {"text", "code_inline"}
    # GitHub itself links these, wherever they are not code.
    assert not re.search(
        r"[@#]|://|www\.|GH-|:\w+:|\$x", "".join(p.content for p in parts if p.type == "text")
    )


def test_the_table_holds_placement_cost_latency_and_trust(planner):
    head = [
        infd("chat", slo={"ttft": "0.5s"}),
        infd("big", LARGE, tp=1),
        infd("slow", tp=1, slo={"tpot": "1ms"}),
    ]
    result = planner.plan(head, output="markdown")
    titles, big, chat, slow = rows(result.out)
    assert titles == ["Deployment", "Placement", "Replicas", "Monthly cost", "Predicted latency", "Trust"]
    assert chat[1:4] == ["h100\nH100-SXM, TP 1, bf16", "1", "$1,533"]
    assert re.fullmatch(r"P95 TTFT [\d.]+ ms ≤ 500 ms", chat[4])
    assert chat[5].startswith("estimated, ±")
    assert "misses 1 ms" in slow[4]
    assert (result.code, big[1]) == (1, "cannot be placed")
    for part in ("1 deployment cannot be placed", "#### Problems", "#### Warnings", "<details>"):
        assert part in result.out


def test_bad_input_is_a_comment_too(planner):
    result = planner.plan([infd("chat", **{"<b>@all": 1})], output="markdown")
    assert result.code == 2
    assert "cannot be planned" in result.out
    assert re.search(r"<code>[^<]*&lt;b&gt;@all", PARSER.render(result.out))


def test_a_thousand_deployments_fit_in_one_comment():
    placed, refused = plans(infd("chat"), infd("big", LARGE, tp=1)).deployments
    many = []
    for index in range(1000):
        like = refused if index >= 990 else placed
        plan = like.outcome.plan and like.outcome.plan.model_copy(update={"warnings": [f"{index} é|`" * 9]})
        resource = replace(like.resource, name=f"model-{index}-{'x' * 200}")
        many.append(replace(like, resource=resource, outcome=replace(like.outcome, plan=plan)))
    fleet = Plans(many, ["|" * 5000] * 100)
    document = as_markdown(plan_report(fleet, CostLimit(1, fleet)))
    assert 40_000 < len(document.encode()) < 65_536
    table = rows(document)[1:]
    assert [row[1] for row in table[:10]] == ["cannot be placed"] * 10
    assert f"Not shown: {1000 - len(table)} more deployments" in document
    assert "990 of 1,000 placed" in document
    assert document.endswith("</details>\n")
