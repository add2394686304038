"""A real Prometheus on a loopback port."""

import json
import re
import struct
from functools import cache
from urllib.parse import urlencode

import urllib3
import yaml

from plimsoll.sandbox.binaries import find_binary
from plimsoll.sandbox.processes import free_ports
from tests.cluster.harness import CHART, OPERATOR_NAMESPACE, helm, http_get

PARTS = ("serviceMonitor", "vllmServiceMonitor", "prometheusRule", "dashboard", "dcgmCounters")


class Prometheus:
    """Use it in `with`. `jobs` are scrape configs, and `rules` are alerting rules."""

    def __init__(self, sandbox, jobs, rules=(), interval="1s"):
        (port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{port}"
        folder = sandbox.workspace.folder / f"prometheus-{port}"
        folder.mkdir()
        config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "scrape_configs": jobs,
            "rule_files": ["rules.yaml"],
        }
        (folder / "rules.yaml").write_text(
            yaml.safe_dump({"groups": [{"name": "test", "rules": list(rules)}]})
        )
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        command = [
            find_binary("prometheus"),
            f"--config.file={folder / 'config.yaml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{port}",
            "--web.enable-remote-write-receiver",
        ]
        self._process = sandbox.workspace.process(folder.name, command, sandbox.environment())

    def __enter__(self):
        self._process.start()
        self._process.wait_until(self._is_ready)
        return self

    def __exit__(self, *_):
        self._process.stop()

    def _is_ready(self):
        try:
            return http_get(f"{self.url}/-/ready").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def _get(self, endpoint, **parameters):
        answer = json.loads(http_get(f"{self.url}/api/v1/{endpoint}?{urlencode(parameters)}").data)
        if answer["status"] != "success":
            raise RuntimeError(f"Prometheus refused {parameters}: {answer}")
        return answer["data"]

    def query(self, expression):
        """An instant query, as a list of (labels, value)."""
        found = self._get("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def write(self, series):
        """Gives a new one a past: (labels, [(Unix time, value)]) for each series, all from the same start."""
        message = b"".join(_field(1, _time_series(*each)) for each in series)
        # In snappy's format, as one literal.
        body = _varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message
        headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
        answer = urllib3.request("POST", f"{self.url}/api/v1/write", body=body, headers=headers, timeout=30)
        assert answer.status == 204, answer.data

    def alerts(self):
        """Those pending or firing, each with its `state`, `labels` and `annotations`."""
        return self._get("alerts")["alerts"]

    def rule_health(self):
        """For each rule "unknown" until it has run, then "ok" or its error."""
        (group,) = self._get("rules")["groups"]
        return {rule["name"]: rule.get("lastError") or rule["health"] for rule in group["rules"]}


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, data):
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _time_series(labels, samples):
    """The protobuf message of remote write."""
    pairs = (_field(1, name.encode()) + _field(2, value.encode()) for name, value in sorted(labels.items()))
    points = (b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(int(at * 1000)) for at, value in samples)
    return b"".join([*(_field(1, each) for each in pairs), *(_field(2, each) for each in points)])


def operator_job(operator):
    """Scrapes the operator as the chart's ServiceMonitor does."""
    target = operator.url.removeprefix("http://")
    return {"job_name": "plimsoll", "honor_labels": True, "static_configs": [{"targets": [target]}]}


@cache
def monitoring(sandbox, *settings):
    """The chart's objects by kind and name, with every part of `monitoring` on."""
    flags = [*(f"--set=monitoring.{part}.enabled=true" for part in PARTS), *settings]
    rendered = helm(
        sandbox, "template", "plimsoll", CHART, f"--namespace={OPERATOR_NAMESPACE}", *flags
    ).stdout
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(rendered) if each}


def chart_rules(sandbox, *settings):
    """The rules of the chart's PrometheusRule."""
    (group,) = monitoring(sandbox, *settings)["PrometheusRule", "plimsoll"]["spec"]["groups"]
    return group["rules"]


def hurried(rules):
    """The same rules, in seconds. Ranges of up to 15 minutes smooth; longer ones remember, and still do."""

    def shorter(match):
        return "[3s]" if match[2] == "m" and int(match[1]) <= 15 else "[2m]"

    def in_seconds(expression):
        expression = re.sub(r"\[\w+:\w+\] offset \w+", "[2m:500ms] offset 3s", expression)
        return re.sub(r"\[(\d+)([mh])\]", shorter, expression)

    return [{**rule, "for": "500ms", "expr": in_seconds(rule["expr"])} for rule in rules]


def monitor_job(monitor, address, labels):
    """Stands in for Prometheus Operator: a ServiceMonitor's scrape of one target, found with these labels."""

    def snake_case(relabeling):
        return {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in relabeling.items()}

    (endpoint,) = monitor["spec"]["endpoints"]
    return {
        "job_name": f"{monitor['metadata']['name']}/{address}",
        "honor_labels": endpoint.get("honorLabels", False),
        "static_configs": [{"targets": [address], "labels": labels}],
        "relabel_configs": [snake_case(each) for each in endpoint["relabelings"]],
    }


def chart_job(sandbox, url):
    """The chart's ServiceMonitor, for an operator at this URL."""
    labels = {"namespace": OPERATOR_NAMESPACE, "pod": "plimsoll-0", "container": "operator"}
    return monitor_job(monitoring(sandbox)["ServiceMonitor", "plimsoll"], url.removeprefix("http://"), labels)
