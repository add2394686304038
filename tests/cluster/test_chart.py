"""The chart, installed by the real helm and judged by the real API server."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from plimsoll import __version__
from plimsoll.api.crds import custom_resource_definitions
from plimsoll.api.names import DEFAULT_MAX_GPUS
from plimsoll.cli.main import app
from tests.cluster.harness import CHART, OPERATOR_NAMESPACE, REPOSITORY, RESTRICTED, helm, http_get, values
from tests.manifests import infd

OPERATOR_ACCOUNT = f"system:serviceaccount:{OPERATOR_NAMESPACE}:plimsoll"


def render(sandbox, *settings):
    rendered = helm(sandbox, "template", "plimsoll", CHART, *settings).stdout
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(rendered) if each}


def may(cluster, user, verb, resource, group=""):
    resource, _, subresource = resource.partition("/")
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    spec = {"user": user, "resourceAttributes": {**attributes, "namespace": cluster.namespace}}
    review = cluster.api.request("POST", cluster.api.path("subjectaccessreviews"), {"spec": spec})
    return review["status"]["allowed"]


def test_lints_and_carries_the_package_version(sandbox):
    helm(sandbox, "lint", "--strict", CHART)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


def test_a_packaged_chart_holds_the_current_crds(sandbox, tmp_path):
    helm(sandbox, "package", CHART, f"--destination={tmp_path}")
    (package,) = tmp_path.glob("*.tgz")
    shown = filter(None, yaml.safe_load_all(helm(sandbox, "show", "crds", package).stdout))
    expected = {crd["metadata"]["name"]: crd for crd in custom_resource_definitions()}
    assert {crd["metadata"]["name"]: crd for crd in shown} == expected


def test_the_restricted_level_admits_the_operators_pod(cluster, release):
    def pods():
        return cluster.list("pods", OPERATOR_NAMESPACE)

    cluster.wait_for(lambda: len(pods()) == 2, "the operator's two pods")
    pod = pods()[0]
    assert pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]

    # The same namespace refuses the pod without its security context, so the level is really enforced.
    lax = {**release.pod_spec, "securityContext": {}}
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "lax"}, "spec": lax}
    refused = cluster.kubectl("create", "-n", OPERATOR_NAMESPACE, "-f-", stdin=manifest, check=False)
    assert "violates PodSecurity" in refused.stderr


@pytest.mark.usefixtures("release")
def test_the_operator_has_only_the_rights_it_needs(cluster):
    assert may(cluster, OPERATOR_ACCOUNT, "patch", "inferencedeployments/status", "plimsoll.dev")
    unneeded = [
        ("get", "secrets"),
        ("list", "secrets"),
        ("create", "pods"),
        ("create", "pods/exec"),
        ("patch", "nodes"),
        ("deletecollection", "configmaps"),
        ("create", "serviceaccounts/token"),
        ("delete", "inferencedeployments", "plimsoll.dev"),
        ("patch", "gpupools", "plimsoll.dev"),
        ("create", "leases", "coordination.k8s.io"),  # outside its own namespace
        ("create", "clusterrolebindings", "rbac.authorization.k8s.io"),
        ("bind", "clusterroles", "rbac.authorization.k8s.io"),
        ("bind", "roles", "rbac.authorization.k8s.io"),
        ("escalate", "roles", "rbac.authorization.k8s.io"),
    ]
    assert [right for right in unneeded if may(cluster, OPERATOR_ACCOUNT, *right)] == []
    assert "*" not in json.dumps(cluster.get("clusterrole", "plimsoll")["rules"])


@pytest.mark.usefixtures("release")
def test_the_built_in_roles_cover_our_resources(cluster):
    for role in ("view", "edit", "admin"):
        cluster.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")

    def users_who_may(verb, resource):
        return [
            user for user in ("view", "edit", "admin") if may(cluster, user, verb, resource, "plimsoll.dev")
        ]

    cluster.wait_for(lambda: users_who_may("list", "inferencedeployments") == ["view", "edit", "admin"])
    cluster.wait_for(lambda: users_who_may("create", "inferencedeployments") == ["edit", "admin"])
    assert users_who_may("patch", "gpupools") == []
    assert users_who_may("patch", "inferencedeployments/status") == []


def test_every_value_reaches_an_object_that_the_server_accepts(cluster, tmp_path):
    digest = "sha256:" + "0" * 64
    chosen = {
        "fullnameOverride": "sizer",
        "image": {"repository": "mine/plimsoll", "digest": digest},
        "imagePullSecrets": [{"name": "pull"}],
        "logLevel": "debug",
        "vllm": {"image": "mine/vllm:v0.19.0"},
        "telemetry": {
            "dcgmNamespace": "gpus",
            "scrapeInterval": "30s",
            "prometheus": {
                "url": "https://prometheus.monitoring.svc:9090",
                "tokenFrom": {"name": "reader"},
                "caFrom": {"name": "authority", "key": "root.pem"},
            },
        },
        "placement": {"nodeWait": "5m", "poolAvoid": "1h", "maxGPUs": 2_000_000},
        "metrics": {"port": 8443, "service": {"annotations": {"a": "b"}}},
        "router": {"image": "mine/router:1", "proxyImage": "mine/nginx:1"},
        "serviceAccount": {"create": False, "name": "existing"},
        "extraArgs": ["--log-level=error"],
        "extraEnv": [{"name": "HF_HUB_OFFLINE", "value": "1"}],
        "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
        "podLabels": {"team": "ml"},
        "podAnnotations": {"a": "b"},
        "priorityClassName": "high",
        "nodeSelector": {"role": "system"},
        "tolerations": [{"operator": "Exists"}],
    }
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(chosen))
    namespace = cluster.add_namespace("chart", RESTRICTED)
    objects = render(cluster.sandbox, f"--values={tmp_path / 'values.yaml'}", f"--namespace={namespace}")
    everything = yaml.safe_dump_all(objects.values())
    cluster.kubectl(
        "create", "-n", namespace, "--dry-run=server", "--warnings-as-errors", "-f-", stdin=everything
    )

    template = objects["Deployment", "sizer"]["spec"]["template"]
    (container,) = template["spec"]["containers"]
    assert container["image"] == f"mine/plimsoll@{digest}"
    assert container["args"] == [
        "run",
        "--bind-address=0.0.0.0",
        "--metrics-port=8443",
        "--dcgm-namespace=gpus",
        "--scrape-interval=30s",
        "--node-wait=5m",
        "--pool-avoid=1h",
        "--max-gpus=2000000",
        "--log-level=debug",
        "--prometheus-url=https://prometheus.monitoring.svc:9090",
        "--prometheus-ca-file=/etc/plimsoll/prometheus/ca",
        "--prometheus-token-file=/etc/plimsoll/prometheus/token",
        "--router-image=mine/router:1",
        "--proxy-image=mine/nginx:1",
        "--vllm-image=mine/vllm:v0.19.0",
        f"--operator-namespace={namespace}",
        "--log-level=error",
    ]
    # The real parser takes them; --help keeps the operator from starting.
    assert CliRunner().invoke(app, [*container["args"], "--help"]).exit_code == 0
    mount, volume = container["volumeMounts"][1], template["spec"]["volumes"][1]
    assert (mount["name"], mount["mountPath"]) == (volume["name"], "/etc/plimsoll/prometheus")
    assert [source["secret"] for source in volume["projected"]["sources"]] == [
        {"name": "authority", "items": [{"key": "root.pem", "path": "ca"}]},
        {"name": "reader", "items": [{"key": "token", "path": "token"}]},
    ]
    assert container["env"][-1:] == chosen["extraEnv"]
    assert container["volumeMounts"][-1:] == chosen["extraVolumeMounts"]
    for field in ("imagePullSecrets", "priorityClassName", "nodeSelector", "tolerations"):
        assert template["spec"][field] == chosen[field]
    service = objects["Service", "sizer-metrics"]["spec"]
    assert {**service["selector"], "team": "ml"}.items() <= template["metadata"]["labels"].items()
    assert objects["ClusterRoleBinding", "sizer"]["subjects"][0]["name"] == "existing"
    assert "ServiceAccount" not in {kind for kind, _ in objects}


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("telemetry.scrapeIntervall=5s", "scrapeIntervall"),
        ("telemetry.scrapeInterval=soon", "scrapeInterval"),
        ("placement.maxGPUs=0", "maxGPUs"),
        ("metrics.port=80", "port"),
        ("serviceAccount.create=false", "serviceAccount.name"),
        ("telemetry.prometheus.tokenFrom.name=reader", "telemetry.prometheus.url"),
        ("monitoring.serviceMonitor.enabled=true,metrics.service.enabled=false", "metrics.service.enabled"),
        ("monitoring.prometheusRule.alerts.headroomLow.threshold=10", "threshold"),
        ("monitoring.prometheusRule.alerts.headroomLo.enabled=false", "headroomLo"),
        ("monitoring.dcgmCounters.extraLines[0]=DCGM_FI_PROF_SM_ACTIVE", "extraLines"),
    ],
)
def test_a_bad_value_is_refused_by_name(sandbox, setting, named):
    done = helm(sandbox, "template", "plimsoll", CHART, f"--set={setting}", check=False)
    assert done.returncode != 0
    assert named in done.stderr


def test_the_values_of_the_last_release_still_render(sandbox):
    """`helm upgrade --reuse-values` gives the new templates no default for a value added since."""
    added = ("placement.maxGPUs", "monitoring.prometheusRule.alerts.drainBlocked")
    objects = render(
        sandbox, "--set=monitoring.prometheusRule.enabled=true", *(f"--set={each}=null" for each in added)
    )
    assert "--max-gpus" not in json.dumps(objects["Deployment", "plimsoll"])
    (group,) = objects["PrometheusRule", "plimsoll"]["spec"]["groups"]
    alerts = {rule["alert"] for rule in group["rules"]}
    assert alerts & {"PlimsollDrainBlocked", "PlimsollDeploymentStalled"} == {"PlimsollDeploymentStalled"}


def test_the_charts_gpu_ceiling_is_the_commands():
    assert yaml.safe_load((CHART / "values.yaml").read_text())["placement"]["maxGPUs"] == DEFAULT_MAX_GPUS


def test_the_operator_holds_a_plan_at_the_ceiling_that_it_is_given(cluster, new_operator):
    new_operator("--max-gpus=1").start()
    cluster.add_nodes("h100")
    cluster.apply(infd("chat", tp=1, traffic={"requestsPerSecond": 50}))
    cluster.wait_for(lambda: "no more than 1 for" in str(cluster.get("infd", "chat")["status"]["conditions"]))
    assert cluster.list("deployments") == []


def test_the_operator_answers_the_charts_probes_and_stops_on_sigterm(release, operator):
    (container,) = release.pod_spec["containers"]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert http_get(operator.url + container[probe]["httpGet"]["path"]).status == 200
    assert values(operator.metrics(), "process_cpu_seconds_total")
    assert operator.stop() == 0


def test_replicas_are_spread_and_drained_one_at_a_time(sandbox):
    objects = render(sandbox)
    template = objects["Deployment", "plimsoll"]["spec"]["template"]
    (apart,) = template["spec"]["affinity"]["podAntiAffinity"][
        "preferredDuringSchedulingIgnoredDuringExecution"
    ]
    budget = objects["PodDisruptionBudget", "plimsoll"]["spec"]
    for selector in (apart["podAffinityTerm"]["labelSelector"], budget["selector"]):
        assert selector["matchLabels"].items() <= template["metadata"]["labels"].items()
    alone = render(sandbox, "--set=replicas=1")
    assert alone["Deployment", "plimsoll"]["spec"]["replicas"] == 1
    assert ("PodDisruptionBudget", "plimsoll") not in alone


def test_the_image_and_the_chart_agree(sandbox):
    pod = render(sandbox)["Deployment", "plimsoll"]["spec"]["template"]["spec"]
    dockerfile = (REPOSITORY / "Dockerfile").read_text().splitlines()
    assert "USER {runAsUser}:{runAsGroup}".format(**pod["securityContext"]) in dockerfile
    assert 'ENTRYPOINT ["plimsoll"]' in dockerfile
    assert "command" not in pod["containers"][0]
