"""`plimsoll audit`: the total first, then each workload."""

from collections.abc import Iterator

from plimsoll.audit.load import ASSUMED_PEAK_OVER_MEAN
from plimsoll.audit.model import Audit, Doubt, Finding, Load, Obstacle, Risk, RiskKind, Setup
from plimsoll.audit.savings import FEWEST_BACKING_HOURS
from plimsoll.messages.figures import NO_FIGURE, counted, dollars, time_words
from plimsoll.reports.model import (
    Block,
    Column,
    Fact,
    Facts,
    Gap,
    Name,
    Note,
    Report,
    Row,
    Section,
    Table,
    Tile,
)

_DOUBTS: dict[Doubt, str] = {
    "MeanLoadOnly": "the peak is a guess, as pods report only their average rate: give --prometheus-url",
    "ShortHistory": f"under {FEWEST_BACKING_HOURS // 24} days of history may miss the week's peak",
    "PodsUnobserved": "some of its pods gave no metrics",
    "Idle": "it has served no request since its pods started: if it is not needed, all its cost can go",
    "SlowerThanEstimated": "it generates tokens more slowly than estimated: measure it with `plimsoll bench`",
    "Extrapolated": "the plan is unlike the runs that the estimate was checked on: try it with `plimsoll "
    "bench`",
    "ModelAssumed": "the model was recognised by its folder or served name",
    "UnsizedFlags": "it has flags that the plan leaves out, which `plimsoll import` names",
    "ReferencePrices": "the prices are placeholders: give --price",
    "CapacityUnknown": "the other pool's free GPUs could not be counted",
    "AutoscalersUnknown": "an autoscaler may run fewer replicas at other times",
}
_RISKS: dict[RiskKind, str] = {
    "Overloaded": "it carries about {found:,.1f} requests/s within the targets, and gets {needed:,.1f}: "
    "add replicas",
    "CacheTooSmall": "the KV cache holds about {found:,.0f} tokens, and one request may take {needed:,.0f}: "
    "lower --max-model-len, or give a replica more GPU memory",
    "Preemptions": (
        "the KV cache runs out, with {percent:,.0f} preemptions per 100 requests: add replicas, or give "
        "each more GPU memory"
    ),
    "SmallSharedMemory": (
        "/dev/shm has {found_mib:,.0f} MiB, and its GPUs' workers may crash with so little: mount an "
        "emptyDir there with medium Memory and {needed_gib:,.0f}Gi"
    ),
    "ProbeKillsStart": "a probe kills it after {found:,.0f} s, and a slow start takes about {needed:,.0f} s: "
    "give it a startupProbe that waits longer",
    "NoReadinessProbe": "it gets requests while it loads: add a readinessProbe on /health",
    "OutOfMemory": "{found:,.0f} of its containers last ended out of memory: raise the memory limit",
    "UnusedGPUs": "a replica holds {found:,.0f} GPUs and vLLM uses {needed:,.0f}: ask for fewer, or set "
    "--tensor-parallel-size",
    "CredentialInManifest": "its manifest holds a key or token in plain text: move it to a Secret",
}
_OBSTACLES: dict[Obstacle, str] = {
    "NotRunning": "none of its pods is scheduled",
    "NotImportable": "Plimsoll cannot take it over",
    "GPUUnknown": "its GPU is unknown, shared or not in the catalogue",
    "ModelUnknown": "its model cannot be sized",
    "LoadUnknown": "its load is unknown; give --prometheus-url",
    "NoPlanHolds": "no plan meets its targets on the GPUs available",
}


def audit_report(audit: Audit) -> Report:
    totals, scope = audit.totals, f"namespace {audit.namespace}" if audit.namespace else "the cluster"
    blocks: list[Block] = [Note(f"Nothing in {scope} runs vLLM outside Plimsoll.")]
    assumptions = list(audit.notes)
    if audit.workloads:
        blocks = [_headline(audit), Section("Workloads", [_table(audit), Gap(), Note(_method(), "aside")])]
        blocks += map(_section, audit.workloads)
        if audit.reference_prices:
            assumptions.append(
                f"The prices of {', '.join(audit.reference_prices)} are placeholders: give yours with "
                "--price."
            )
    subtitle = f"{counted(totals.workloads, 'workload')} in {scope}"
    return Report("audit", "vLLM audit", blocks, audit.to_object(), subtitle, assumptions)


def _headline(audit: Audit) -> Facts:
    totals = audit.totals
    unpriced = sum(each.now.cost_per_month is None for each in audit.workloads)
    risks = [len(each.risks) for each in audit.workloads if each.risks]
    tiles = [
        Tile(
            "Cost",
            _money(totals.cost_per_month) if unpriced < totals.workloads else "unknown",
            f"a month, for {counted(totals.gpus, 'GPU')}"
            + f", without {counted(unpriced, 'workload')} of unknown price"
            * (0 < unpriced < totals.workloads),
        ),
        Tile(
            "Backed saving",
            _money(totals.backed_saving_per_month),
            "a month, based on traffic history and your prices",
        ),
        Tile(
            "Possible saving",
            _money(totals.possible_saving_per_month),
            "a month more, with the caveats below",
        ),
        Tile("Risks", str(sum(risks)), f"in {counted(len(risks), 'workload')}"),
    ]
    return Facts([Fact(each.label, f"{each.figure} {each.remark}") for each in tiles], tiles, label_width=17)


def _method() -> str:
    return (
        "Headroom and plans are estimates for each workload's peak. A plan keeps the model, precision and "
        "context, and two replicas where there were several; it meets its targets even at the slow end of "
        "the estimate. A saving reaches the bill once the freed GPUs do other work or their nodes are "
        "removed. `plimsoll import` writes the resources."
    )


def _money(amount: float | None) -> str:
    return NO_FIGURE if amount is None else dollars(amount) if amount else "$0"


def _percent(percent: int | None) -> str:
    return NO_FIGURE if percent is None else f"{percent}%"


def _table(audit: Audit) -> Table:
    figures = ("GPUs", "A month", "Headroom", "Plan's GPUs", "Saving", "Risks")
    columns = [
        Column("Workload", most_width=32),
        *(Column(each, "figure") for each in figures),
        Column("How sure"),
    ]
    rows = [
        Row(
            [
                Name(f"{each.namespace}/{each.name}"),
                str(each.now.gpus),
                _money(each.now.cost_per_month),
                _percent(each.now.headroom_percent),
                str(each.plan.gpus) if each.plan else NO_FIGURE,
                _money(each.saving_per_month or None),
                str(len(each.risks)),
                "no plan"
                if not each.plan
                else "no saving"
                if not each.saving_per_month
                else "possible"
                if each.doubts
                else "backed",
            ]
        )
        for each in audit.workloads
    ]
    return Table(columns, rows)


def _section(finding: Finding) -> Section:
    remark = ", ".join(filter(None, (finding.kind, finding.model)))
    return Section(f"{finding.namespace}/{finding.name}", [Facts(list(_facts(finding)))], remark)


def _facts(finding: Finding) -> Iterator[Fact]:
    yield Fact("Now", _setup_words(finding.now))
    if finding.load:
        yield Fact("Load", _load_words(finding.load))
    if finding.slo:
        yield Fact(
            "Targets", "P95 " + " and ".join(f"{key.upper()} {text}" for key, text in finding.slo.items())
        )
    if finding.obstacle:
        yield Fact("No plan", ": ".join(filter(None, (_OBSTACLES[finding.obstacle], finding.cause))), "doubt")
    if finding.plan:
        yield Fact("Plan", _setup_words(finding.plan))
        least = finding.autoscaler_min_replicas
        against = f", against its autoscaler's minimum of {counted(least, 'replica')}" if least else ""
        if not finding.saving_per_month:
            more = (finding.plan.cost_per_month or 0) - (finding.now.cost_per_month or 0)
            yield Fact(
                "Saving", f"none: the plan costs {_money(more)} more" if more > 0 else f"none{against}"
            )
        else:
            error = (
                f"The estimate's median latency error is {finding.latency_error_percent}% on measured runs"
            )
            sure = "possible" if finding.doubts else "backed"
            words = f"{_money(finding.saving_per_month)} a month{against}, {sure}. {error}"
            yield Fact("Saving", words, None if finding.doubts else "good")
            yield from (Fact("Doubt", _DOUBTS[each], "doubt") for each in finding.doubts)
    yield from (Fact("Risk", _risk_words(each), "bad") for each in finding.risks)


def _setup_words(setup: Setup) -> str:
    gpus = f"{setup.gpus} × {setup.gpu}" if setup.gpu else counted(setup.gpus, "GPU")
    words = f"{counted(setup.replicas, 'replica')}{f' at {setup.layout}' if setup.layout else ''} on {gpus}"
    if setup.cost_per_month is not None:
        words += f", {_money(setup.cost_per_month)} a month"
    if setup.headroom_percent is not None:
        words += f"; {setup.headroom_percent}% headroom"
    times = (("TTFT", setup.ttft_ms), ("TPOT", setup.tpot_ms))
    return words + "".join(f", {name} {time_words(each)}" for name, each in times if each)


def _load_words(load: Load) -> str:
    hours = load.observed_hours
    span = (
        f"{hours / 24:.1f} days"
        if hours >= 48
        else f"{hours:.1f} hours"
        if hours >= 1
        else counted(max(1, round(60 * hours)), "minute")
    )
    if not load.mean_requests_per_second:
        return f"no request in the {span} since its pods started"
    requests = load.traffic["requests"]
    weights = [each.get("weight", 1) for each in requests]
    prompt, answer = (
        sum(weight * each[key] for weight, each in zip(weights, requests, strict=True)) / sum(weights)
        for key in ("inputTokens", "outputTokens")
    )
    mean = f"{load.mean_requests_per_second:,.3g} requests/s of {prompt:,.0f} tokens in and {answer:,.0f} out"
    peak = f"{load.traffic['requestsPerSecond']:,g}"
    if load.source == "Pods":
        sized = f"sized for {ASSUMED_PEAK_OVER_MEAN} times that, {peak}"
        return f"{mean}, over the {span} since its pods started; {sized}"
    return f"{mean}, over {span} in Prometheus; sized for its peak, {peak}"


def _risk_words(risk: Risk) -> str:
    found, needed = risk.found or 0, risk.needed or 0
    return _RISKS[risk.kind].format(
        found=found, needed=needed, percent=100 * found, found_mib=found / 2**20, needed_gib=needed / 2**30
    )
