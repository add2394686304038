"""A plan as vLLM's command line."""

import json
from posixpath import join

from plimsoll.api.deployment import InferenceDeploymentSpec, ModelSpec
from plimsoll.api.names import ENGINE_PORT
from plimsoll.api.record import PlanRecord
from plimsoll.api.validation import FieldPath, SpecError
from plimsoll.sizing.architecture.model import ModelShape, shape_from_json
from plimsoll.sizing.replica import Version
from plimsoll.vllm import releases
from plimsoll.vllm.flags import Flags, without_flags
from plimsoll.vllm.image import Image
from plimsoll.vllm.pooling import named_task, scoring_overrides
from plimsoll.workload.middleware import middleware
from plimsoll.workload.user_flags import drain_seconds

WEIGHTS_MOUNT = "/models"
HOST_IP_VARIABLE = "VLLM_HOST_IP"
_GROUP_TIMEOUT_SECONDS = (
    3600  # one node's download may end long after another's; vLLM waits 600, 1800 on CPUs
)

# We write these in one spelling, with the user's value where there is one.
_RESTATED = (
    "gpu-memory-utilization",
    "max-num-batched-tokens",
    "max-num-seqs",
    "enable-extensible-kv-cache",
    "shutdown-timeout",
    "trust-remote-code",
)


def check_release(spec: InferenceDeploymentSpec, flags: Flags, native: ModelShape, image: Image) -> None:
    """Raises SpecError for what would stop this image's vLLM at start."""
    model = spec.model
    needs: list[tuple[FieldPath, str, Version]] = [(("engine", "image"), "Plimsoll", releases.OLDEST_VERSION)]
    if model.source and model.source.uri:
        scheme = model.source.uri.partition(":")[0]
        needs.append((("model", "source", "uri"), f"{scheme}://", releases.BUCKETS_SINCE[scheme]))
    if model.adapters:
        needs.append((("model", "adapters"), "loading adapters", releases.ADAPTERS_SINCE))
    if model.task not in (None, native.task):
        needs.append((("model", "task"), "a change of task", releases.TASK_SINCE))
    for path, what, since in needs:
        if image.is_before(since):
            raise SpecError(
                ("spec", *path),
                f"{what} needs vLLM {_dotted(since)} or later, and {image.name} is older: "
                "use a newer engine.image, or state its real version in engine.version",
            )
    for name, (gone_by, fix) in releases.REMOVED_FLAGS.items():
        if name in flags and image.is_at_least(gone_by):
            raise SpecError(("spec", "engine", "args"), f"the vLLM in {image.name} has no --{name}: {fix}")


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))


def drains(image: Image, flags: Flags) -> bool:
    """Whether vLLM itself finishes running requests after SIGTERM. Of an unknown image, the user knows."""
    return image.is_at_least(releases.DRAIN_SINCE) or (image.version is None and "shutdown-timeout" in flags)


def engine_args(
    spec: InferenceDeploymentSpec, flags: Flags, record: PlanRecord, image: Image, *, worker: bool = False
) -> list[str]:
    """The arguments after `vllm serve`: ours, then the user's. A `worker` is a group's other pod."""
    native = shape_from_json(record.model_shape)
    args = [
        _weights_location(spec.model),
        *("--served-model-name", *(spec.model.served_names or [spec.model.id])),
        *("--port", str(ENGINE_PORT)),
        *("--tensor-parallel-size", str(record.tensor_parallel)),
        *(["--pipeline-parallel-size", str(record.pipeline_parallel)] * (record.pipeline_parallel > 1)),
        *(["--data-parallel-size", str(record.data_parallel)] * (record.data_parallel > 1)),
        *(["--enable-expert-parallel"] * record.expert_parallel),
        *(_group_args(record, flags, image, worker=worker) if record.nodes > 1 else ()),
        *("--max-model-len", str(record.max_context)),
        *("--gpu-memory-utilization", f"{record.gpu_memory_utilization:g}"),
        *("--max-num-seqs", str(record.max_num_seqs)),
        *("--max-num-batched-tokens", str(record.max_num_batched_tokens)),
    ]
    if record.weights != native.weight_dtype:
        args += [
            "--quantization",
            "fp8_per_tensor" if image.is_at_least(releases.FP8_PER_TENSOR_SINCE) else "fp8",
        ]
    if native.deprecated_quantization and image.is_at_least(releases.ALLOW_DEPRECATED_SINCE):
        args += ["--allow-deprecated-quantization"]
    if record.kv_cache == "fp8":
        args += ["--kv-cache-dtype", "fp8"]
    args += _model_args(spec.model, flags, image)
    args += _task_args(spec.model, flags, native, record, image)
    if image.is_at_least(releases.EXTENSIBLE_CACHE_SINCE):
        args += ["--no-enable-extensible-kv-cache"]  # the classic sizing, which measurements cover
    if (spec.model.task or native.task) == "generate" and not image.is_at_least(
        releases.ALWAYS_CHUNKED_SINCE
    ):
        args += ["--enable-chunked-prefill"]  # or V0 refuses a context above --max-num-batched-tokens
    is_routed = spec.endpoint.routing == "CacheAware" and "enable-scale-out" not in flags
    if is_routed and image.is_at_least(releases.SCALE_OUT_SINCE):
        args += ["--enable-scale-out"]
    if drains(image, flags):
        args += ["--shutdown-timeout", str(drain_seconds(flags))]
    if image.is_at_least(releases.QUIET_PROBES_SINCE):
        args += ["--disable-access-log-for-endpoints", "/health,/metrics"]
    if image.is_before(releases.RUNNER_SINCE):
        args += ["--disable-log-requests"]  # these releases log every prompt unless told not to
    for module in () if worker else middleware(spec, record):
        args += ["--middleware", f"{module}.Middleware"]
    # Ray has no part in --nnodes, and a worker refuses to be given API servers.
    unfit = ["distributed-executor-backend"] * (record.nodes > 1) + ["api-server-count"] * worker
    unfit += ["data-parallel-size"] * (record.data_parallel > 1)
    return [*args, *without_flags(spec.engine.args, (*_RESTATED, *unfit))]


def _group_args(record: PlanRecord, flags: Flags, image: Image, *, worker: bool) -> list[str]:
    """The kubelet puts in the variables, of which LeaderWorkerSet sets its own."""
    by_name = worker or image.is_at_least(releases.BINDS_OWN_ADDRESS_SINCE)
    args = [
        *("--nnodes", str(record.nodes)),
        *("--node-rank", "$(LWS_WORKER_INDEX)" if worker else "0"),
        *("--master-addr", "$(LWS_LEADER_ADDRESS)" if by_name else f"$({HOST_IP_VARIABLE})"),
    ]
    if image.is_at_least(releases.GROUP_TIMEOUT_SINCE) and "distributed-timeout-seconds" not in flags:
        args += ["--distributed-timeout-seconds", str(_GROUP_TIMEOUT_SECONDS)]
    waits_on_cpu = record.pod_version >= 2 and image.is_at_least(releases.CPU_GROUP_TIMEOUT_SINCE)
    if waits_on_cpu and "cpu-distributed-timeout-seconds" not in flags:
        args += ["--cpu-distributed-timeout-seconds", str(_GROUP_TIMEOUT_SECONDS)]
    return args + ["--headless"] * worker


def _weights_location(model: ModelSpec) -> str:
    if model.source is None:
        return model.id
    return model.source.uri or join(WEIGHTS_MOUNT, (model.source.path or "").lstrip("/")).rstrip("/")


def _model_args(model: ModelSpec, flags: Flags, image: Image) -> list[str]:
    args = []
    if model.source is None and model.revision != "main":
        args += ["--revision", model.revision]
    if model.source and model.source.uri and "load-format" not in flags:
        args += ["--load-format", "runai_streamer"]
    if model.trust_remote_code or flags.get("trust-remote-code"):
        args += ["--trust-remote-code"]
    return args


def _task_args(
    model: ModelSpec, flags: Flags, native: ModelShape, record: PlanRecord, image: Image
) -> list[str]:
    is_new, task, args = record.pod_version >= 2, model.task, []
    if is_new and task is None and native.task == named_task(model.id) == "embed" and image.version:
        task = "embed"  # vLLM tells only by files that a copy of the weights may lack
    if task and image.is_before(releases.RUNNER_SINCE):
        args += ["--task", task] if image.is_at_least(releases.TASK_SINCE) else []
    elif task == "generate":
        args += ["--runner", "generate"]
    elif task:
        args += ["--runner", "pooling", "--convert", "embed" if task == "embed" else "classify"]
    scores = is_new and (task or native.task) == "score" and "hf-overrides" not in flags
    if scores and (overrides := scoring_overrides(model.id, native)):
        args += ["--hf-overrides", json.dumps(overrides, separators=(",", ":"))]
    return args
