"""Writes docs/metrics.md from the exporter and the chart's alerts: `make manifests`."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from plimsoll.telemetry.exporter import FleetMetrics, OperatorMetrics

_REPOSITORY = Path(__file__).parents[1]
_CHART = _REPOSITORY / "charts" / "plimsoll"
PAGE = _REPOSITORY / "docs" / "metrics.md"
_HEAD = """\
# Metrics and alerts

<!-- Generated from the exporter and the chart by `make manifests`. Do not edit. -->

## Metrics

The operator serves these on `/metrics`, port 9090. Only the leader exports those of deployments and pools.
What is not known has no series, and observed ones go after 5 minutes without a reading.
[Monitoring](monitoring.md) has the set-up.

| Metric | Labels | Meaning |
|-|-|-|"""
_ALERTS_HEAD = """
## Alerts

Each has `enabled`, `severity`, `for` and any `threshold` under `monitoring.prometheusRule.alerts.KEY`
in the chart's values. Its name leads to its runbook.

| Alert | Key | Severity | For | Threshold | Meaning |
|-|-|-|-|-|-|"""


def page_text() -> str:
    """The whole page."""
    return "\n".join((_HEAD, *_metric_rows(), _ALERTS_HEAD, *_alert_rows(), ""))


def _metric_rows() -> Iterator[str]:
    registry = FleetMetrics().registry
    OperatorMetrics(registry)
    for family in registry.collect():
        if family.name.startswith("plimsoll_"):
            name = family.name + ("_total" if family.type == "counter" else "")
            # A family without samples has its labels nowhere else.
            labels = ", ".join(getattr(family, "_labelnames", ()))
            yield f"| `{name}` | {labels} | {family.documentation} |"


def _alert_rows() -> Iterator[str]:
    rules = yaml.safe_load((_CHART / "files" / "alerts.yaml").read_bytes())
    values = yaml.safe_load((_CHART / "values.yaml").read_bytes())
    for key, default in values["monitoring"]["prometheusRule"]["alerts"].items():
        name = rules[key]["alert"]
        settings = " | ".join(str(default.get(each, "")) for each in ("severity", "for", "threshold"))
        yield f"| [{name}](monitoring.md#{name.lower()}) | `{key}` | {settings} | {rules[key]['summary']} |"


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
