"""What a tenant may ask of a pod. The operator creates pods with its own rights, so it draws the line."""

from collections.abc import Collection, Iterator
from typing import Any

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.validation import FieldPath, SpecError
from plimsoll.cluster.pools import Pool
from plimsoll.json_values import at, items
from plimsoll.workload.merge import merged
from plimsoll.workload.names import pod_selector

_POD: FieldPath = ("spec", "podTemplate", "spec")
_METADATA: FieldPath = ("spec", "podTemplate", "metadata")
_ACCOUNT_FIELDS = ("serviceAccountName", "serviceAccount")  # Kubernetes still honours the older name
# Any other kind has the node attach a disk or run a driver with its own credentials.
_VOLUME_FIELDS = {
    *("name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "nfs"),
    *("persistentVolumeClaim", "projected", "secret"),
}
# These three are what the baseline Pod Security Standard allows in Kubernetes 1.34.
_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_SELINUX_TYPES = ("container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_SYSCTLS = (
    "kernel.shm_rmid_forced",
    *(f"net.ipv4.ip_{name}" for name in ("local_port_range", "local_reserved_ports")),
    *("net.ipv4.ip_unprivileged_port_start", "net.ipv4.ping_group_range"),
    *(f"net.ipv4.tcp_{name}" for name in ("syncookies", "fin_timeout", "rmem", "wmem")),
    *(f"net.ipv4.tcp_keepalive_{name}" for name in ("time", "intvl", "probes")),
)
_APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"

_Finding = tuple[FieldPath, str]


class NotPermittedError(SpecError):
    """A spec that asks for more than the administrator allows."""

    reason = "NotPermitted"


def check_privileges(name: str, spec: InferenceDeploymentSpec) -> None:
    """Refuses privileged and host access in the resource's own fields."""
    _refuse(privileged_fields(name, spec))


def check_pool_privileges(spec: InferenceDeploymentSpec, pool: Pool, nodes: int = 1) -> None:
    """What the pool's template grants its own containers cannot be borrowed by the resource's."""
    granted = pool.spec.pod_template or {}
    if nodes > 1 and pool.spec.network:
        granted = merged(granted, pool.spec.network.pod_template or {})
    _refuse(_borrowed(at(spec.pod_template, "spec"), at(granted, "spec"), pool.name))


def service_accounts(spec: InferenceDeploymentSpec) -> dict[str, str]:
    """The ServiceAccounts other than the default that the resource names, and the field of each."""
    named = {field: at(spec.pod_template, "spec", field) for field in _ACCOUNT_FIELDS}
    return {str(account): field for field, account in named.items() if account and account != "default"}


def check_service_account(namespace: str, spec: InferenceDeploymentSpec, allowed: Collection[str]) -> None:
    """`allowed` are the namespace's accounts that carry our label."""
    for account, field in service_accounts(spec).items():
        if account not in allowed:
            raise NotPermittedError(
                (*_POD, field),
                f"the ServiceAccount {account:.253} is missing or not open to models: kubectl label "
                f"serviceaccount {account:.253} --namespace {namespace} {names.ACCOUNT_LABEL}=true",
            )


def is_plain_volume(volume: Object) -> bool:
    """Whether any tenant may mount it."""
    return not any(_in_volume(volume, ()))


def _refuse(findings: Iterator[_Finding]) -> None:
    for path, what in findings:
        raise NotPermittedError(
            path,
            f"{what} needs an administrator's approval: remove it, or ask for it in the GPUPool's "
            "podTemplate or for --allow-privileged (the chart's tenants.allowPrivileged)",
        )


def _containers(pod: Any) -> Iterator[tuple[FieldPath, Any]]:
    for kind in ("containers", "initContainers", "ephemeralContainers"):
        for index, container in enumerate(items(pod, kind)):
            yield (*_POD, kind, index), container


def privileged_fields(name: str, spec: InferenceDeploymentSpec) -> Iterator[_Finding]:
    """Each field that needs consent, and what it asks for."""
    if spec.model.source:
        yield from _in_volume(spec.model.source.volume, ("spec", "model", "source", "volume"))
    for index, adapter in enumerate(spec.model.adapters):
        volume = adapter.source and adapter.source.volume
        yield from _in_volume(volume, ("spec", "model", "adapters", index, "source", "volume"))
    yield from _in_metadata(name, at(spec.pod_template, "metadata") or {})
    pod = at(spec.pod_template, "spec")
    for field in ("hostNetwork", "hostPID", "hostIPC"):
        if at(pod, field):
            yield (*_POD, field), "a host namespace"
    if at(
        pod, "resourceClaims"
    ):  # it may have admin access to others' GPUs, or take some that no plan counts
        yield (*_POD, "resourceClaims"), "a device claim"
    if str(at(pod, "priorityClassName")).startswith("system-"):
        yield (*_POD, "priorityClassName"), "a system priority class"
    yield from _in_security_context(at(pod, "securityContext"), (*_POD, "securityContext"))
    for index, volume in enumerate(items(pod, "volumes")):
        yield from _in_volume(volume, (*_POD, "volumes", index))
    for path, container in _containers(pod):
        yield from _in_container(container, path)


def _in_metadata(name: str, metadata: Object) -> Iterator[_Finding]:
    for key, value in (metadata.get("labels") or {}).items():
        is_reserved = key.startswith(f"{names.GROUP}/") or key == "pod-template-hash"
        if is_reserved and value not in (None, pod_selector(name).get(key)):
            yield (*_METADATA, "labels", key), "a label that identifies the pod's owner"
    for key, value in (metadata.get("annotations") or {}).items():
        is_confined = value in (None, "", "runtime/default") or str(value).startswith("localhost/")
        if key.startswith(_APPARMOR_ANNOTATION) and not is_confined:
            yield (*_METADATA, "annotations", key), "an unconfined profile"


def _in_volume(volume: Any, path: FieldPath) -> Iterator[_Finding]:
    for kind, source in volume.items() if isinstance(volume, dict) else ():
        if kind not in _VOLUME_FIELDS and source is not None:
            yield (*path, kind), "a volume of this kind, unlike a PersistentVolumeClaim,"


def _in_container(container: Any, path: FieldPath) -> Iterator[_Finding]:
    yield from _in_security_context(at(container, "securityContext"), (*path, "securityContext"))
    for index, port in enumerate(items(container, "ports")):
        if at(port, "hostPort"):
            yield (*path, "ports", index, "hostPort"), "a host port"
    probes = [(f"{kind}Probe",) for kind in ("startup", "readiness", "liveness")]
    for holder in (*probes, ("lifecycle", "postStart"), ("lifecycle", "preStop")):
        for handler in ("httpGet", "tcpSocket"):
            if at(container, *holder, handler, "host"):
                yield (*path, *holder, handler, "host"), "a request from the node to another host"


def _in_security_context(context: Any, path: FieldPath) -> Iterator[_Finding]:
    for keys, harmless, what in (
        (("privileged",), (False,), "a privileged container"),
        (("windowsOptions", "hostProcess"), (False,), "a host process"),
        (("allowPrivilegeEscalation",), (False,), "privilege escalation"),
        (("procMount",), ("Default",), "an unmasked /proc"),
        (("seccompProfile", "type"), ("RuntimeDefault", "Localhost"), "an unconfined profile"),
        (("appArmorProfile", "type"), ("RuntimeDefault", "Localhost"), "an unconfined profile"),
        (("seLinuxOptions", "type"), ("", *_SELINUX_TYPES), "this SELinux type"),
        (("seLinuxOptions", "user"), ("",), "an SELinux user"),
        (("seLinuxOptions", "role"), ("",), "an SELinux role"),
    ):
        if at(context, *keys) not in (None, *harmless):
            yield (*path, *keys), what
    for index, capability in enumerate(items(context, "capabilities", "add")):
        if capability not in _CAPABILITIES:
            yield (*path, "capabilities", "add", index), f"the capability {capability!s:.40}"
    for index, sysctl in enumerate(items(context, "sysctls")):
        if at(sysctl, "name") not in _SYSCTLS:
            yield (*path, "sysctls", index), "this kernel setting"


def _mounted(container: Any) -> list[Any]:
    return [at(each, "name") for key in ("volumeMounts", "volumeDevices") for each in items(container, key)]


def _borrowed(pod: Any, pools_pod: Any, pool: str) -> Iterator[_Finding]:
    """Containers and volumes are merged by name, so a name is enough to take one over."""
    host_volumes = [at(each, "name") for each in items(pools_pod, "volumes") if any(_in_volume(each, ()))]
    pools_claims = [at(each, "name") for each in items(pools_pod, "resourceClaims")]
    trusted = [
        each
        for _, each in _containers(pools_pod)
        if at(each, "name") != names.ENGINE_CONTAINER
        and (
            any(_in_container(each, ()))
            or items(each, "resources", "claims")
            or any(name in host_volumes for name in _mounted(each))
        )
    ]
    for path, container in _containers(pod):
        if any(at(each, "name") == at(container, "name") for each in trusted):
            yield path, f"a change to a privileged container of pool {pool}"
        if any(name in host_volumes for name in _mounted(container)):
            yield (*path, "volumeMounts"), f"mounting a host volume of pool {pool}"
        if any(at(each, "name") in pools_claims for each in items(container, "resources", "claims")):
            yield (*path, "resources", "claims"), f"using a claim of pool {pool}"
    for index, volume in enumerate(items(pod, "volumes")):
        if any(at(volume, "name") in _mounted(each) for each in trusted):
            yield (*_POD, "volumes", index), f"replacing a volume of pool {pool}'s privileged container"
    if trusted and at(pod, "shareProcessNamespace"):
        yield (*_POD, "shareProcessNamespace"), f"sharing processes with pool {pool}'s privileged container"
