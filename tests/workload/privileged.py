"""Pod templates on either side of the line, by the field that a refusal names."""

from tests.workload.rendering import in_container


def pod(**fields):
    return {"spec": fields}


def sidecar(kind="containers", **fields):
    return pod(**{kind: [{"name": "side", "image": "side", **fields}]})


def secured(**fields):
    return pod(securityContext=fields)


_APPARMOR = "container.apparmor.security.beta.kubernetes.io/vllm"
BASELINE_REFUSES = {
    "hostNetwork": pod(hostNetwork=True),
    "hostPID": pod(hostPID=True),
    "hostIPC": pod(hostIPC=True),
    "volumes[0].hostPath": pod(volumes=[{"name": "cache", "hostPath": {"path": "/"}}]),
    "containers[0].securityContext.privileged": sidecar(securityContext={"privileged": True}),
    "initContainers[0].securityContext.privileged": sidecar(
        "initContainers", securityContext={"privileged": True}
    ),
    "capabilities.add[1]": in_container(securityContext={"capabilities": {"add": ["CHOWN", "IPC_LOCK"]}}),
    "hostPort": sidecar(ports=[{"containerPort": 80, "hostPort": 80}]),
    "livenessProbe.httpGet.host": in_container(livenessProbe={"httpGet": {"host": "127.0.0.2", "port": 80}}),
    "preStop.httpGet.host": sidecar(lifecycle={"preStop": {"httpGet": {"host": "127.0.0.2", "port": 80}}}),
    "spec.securityContext.seccompProfile.type": secured(seccompProfile={"type": "Unconfined"}),
    "appArmorProfile.type": sidecar(securityContext={"appArmorProfile": {"type": "Unconfined"}}),
    _APPARMOR: {"metadata": {"annotations": {_APPARMOR: "unconfined"}}},
    "seLinuxOptions.type": secured(seLinuxOptions={"type": "spc_t"}),
    "seLinuxOptions.user": secured(seLinuxOptions={"user": "system_u"}),
    "seLinuxOptions.role": secured(seLinuxOptions={"role": "system_r"}),
    "sysctls[0]": secured(sysctls=[{"name": "kernel.msgmax", "value": "1"}]),
    "procMount": {"spec": sidecar(securityContext={"procMount": "Unmasked"})["spec"] | {"hostUsers": False}},
}
WE_ALSO_REFUSE = {
    "allowPrivilegeEscalation": in_container(securityContext={"allowPrivilegeEscalation": True}),
    "hostProcess": secured(windowsOptions={"hostProcess": True}),
    "flexVolume": pod(volumes=[{"name": "v", "flexVolume": {"driver": "d"}}]),
    "resourceClaims": pod(resourceClaims=[{"name": "all", "resourceClaimName": "with-admin-access"}]),
    "iscsi": pod(volumes=[{"name": "v", "iscsi": {}}]),
    "priorityClassName": pod(priorityClassName="system-node-critical"),
    "plimsoll.dev/deployment": {"metadata": {"labels": {"plimsoll.dev/deployment": "theirs"}}},
    "plimsoll.dev/operator": {"metadata": {"labels": {"plimsoll.dev/operator": "true"}}},
}
HARMLESS = [
    {"metadata": {"labels": {"team": "ml", "plimsoll.dev/deployment": "chat"}}},
    pod(hostNetwork=False, hostPID=None),
    pod(volumes=[{"name": "v", "nfs": {"server": "s", "path": "/"}}, {"name": "w", "hostPath": None}]),
    secured(runAsUser=0, sysctls=[{"name": "net.ipv4.tcp_keepalive_time", "value": "60"}]),
    secured(seLinuxOptions={"type": "container_t", "level": "s0:c1"}),
    sidecar(ports=[{"containerPort": 80, "hostPort": 0}], securityContext={"privileged": False}),
    in_container(securityContext={"capabilities": {"add": ["NET_BIND_SERVICE"]}}),
]
