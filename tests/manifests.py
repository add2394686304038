"""Builders of the manifests that scenario tests apply."""

SMALL = "meta-llama/Llama-3.1-8B-Instruct"
LARGE = "meta-llama/Llama-3.1-70B-Instruct"
POOL_LABEL = "cloud.google.com/gke-nodepool"

# One H200 holds its KV cache; on H100s it takes two GPUs.
LLAMA_2_70B = {
    "model": "meta-llama/Llama-2-70b-hf",
    "precision": {"weights": "fp8"},
    "traffic": {"concurrency": 32, "requests": [{"inputTokens": 3840, "outputTokens": 256}]},
}


def manifest(kind, name, spec, **metadata):
    """One of our resources."""
    return {
        "apiVersion": "plimsoll.dev/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": spec,
    }


def infd(name, model=SMALL, *, tp=None, pools=None, fail=None, **spec):
    """An InferenceDeployment. `fail` is a failure for the simulated kubelet to inject."""
    spec["model"] = {"id": model} if isinstance(model, str) else model
    if tp or pools:
        spec["placement"] = {key: value for key, value in (("tensorParallel", tp), ("pools", pools)) if value}
    if fail:
        spec["podTemplate"] = {"metadata": {"annotations": {"sandbox.plimsoll.dev/fail": fail}}}
    return manifest("InferenceDeployment", name, spec)


def pool(name, gpu=None, **spec):
    """A GPUPool over the simulated nodes of that name."""
    return manifest("GPUPool", name, {"gpu": gpu or name, "nodeSelector": {POOL_LABEL: name}, **spec})


def gpu_pod(name, gpus, *, cpu="1", **spec):
    """Somebody else's pod."""
    resources = {"limits": {"nvidia.com/gpu": str(gpus)}, "requests": {"cpu": cpu}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {
            "containers": [{"name": "job", "image": "job", "resources": resources}],
            "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
            **spec,
        },
    }


def resource_claim(name, gpus, **exactly):
    """Somebody else's claim, not yet allocated."""
    request = {"deviceClassName": "gpu.nvidia.com", **({"count": gpus} if gpus else {}), **exactly}
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {"name": name},
        "spec": {"devices": {"requests": [{"name": "gpus", "exactly": request}]}},
    }


def claiming_pod(name, claim, **spec):
    """Somebody else's pod, which uses that claim."""
    pod = gpu_pod(name, 0, resourceClaims=[{"name": "gpus", "resourceClaimName": claim}], **spec)
    pod["spec"]["containers"][0]["resources"] = {"claims": [{"name": "gpus"}]}
    return pod


def quota(hard, name="team", **spec):
    """A ResourceQuota."""
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": name},
        "spec": {"hard": hard, **spec},
    }


def limit_range(of="Container", **limits):
    """A LimitRange with one entry."""
    spec = {"limits": [{"type": of, **limits}]}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "bounds"}, "spec": spec}


def profile(name, stages, *, namespace=None, **spec):
    """A PerformanceProfile, by default of the small model on one H100."""
    spec = {"model": SMALL, "gpu": "h100", "stages": list(stages), **spec}
    return manifest("PerformanceProfile", name, spec, **({"namespace": namespace} if namespace else {}))
