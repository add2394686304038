"""vLLM's flags: into the fields that stand for them, into engine.args, or into a note."""

from collections.abc import Sequence

from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.names import ENGINE_PORT
from plimsoll.api.validation import SpecError, parse_spec
from plimsoll.cluster.needs import is_gpu_resource
from plimsoll.importing.launch import Launch
from plimsoll.importing.notes import NoteKind, Notes, NotImportableError
from plimsoll.importing.variables import for_kubelet, is_known, needs_a_shell, sources
from plimsoll.importing.workloads import Workload
from plimsoll.json_values import mapping
from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.vllm import known_flags
from plimsoll.vllm.command import Option
from plimsoll.vllm.flags import Flags, count_flag, number, read_flags
from plimsoll.vllm.image import DEFAULT_IMAGE, read_image
from plimsoll.workload.args import check_release
from plimsoll.workload.new_engines import check_new_engine
from plimsoll.workload.user_flags import user_flags, with_stretched_context

# A field, a variable or the plan says the same.
_RESTATED = {
    *(
        "served-model-name",
        "revision",
        "trust-remote-code",
        "max-model-len",
        "quantization",
        "kv-cache-dtype",
    ),
    *("tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size", "api-key", "hf-token", "port"),
    *("nnodes", "node-rank", "master-addr", *known_flags.TASK),
}
_TASKS = {
    "generate": "generate",
    "embed": "embed",
    "embedding": "embed",
    "score": "score",
    "classify": "score",
}


def gpus_per_pod(container: Object) -> int:
    """NVIDIA's GPUs and slices that it asks for."""
    asked = mapping(container, "resources", "requests") | mapping(container, "resources", "limits")
    return sum(int(number(count) or 0) for name, count in asked.items() if is_gpu_resource(name))


def known_flags_of(launch: Launch) -> Flags:
    """Those whose values the manifests tell."""
    return read_flags(
        [word for each in launch.options if all(map(is_known, each.words)) for word in each.words]
    )


def carry_arguments(
    workload: Workload, launch: Launch, shape: ModelShape | None, spec: Object, notes: Notes
) -> None:
    """`spec` has the model and the image so far."""
    flags = known_flags_of(launch)
    _carry_layout(workload, launch, shape, spec, notes)
    _carry_model(launch, flags, shape, spec, notes)
    _carry_precision(flags, shape, spec, notes)
    if (port := flags.get("port", str(ENGINE_PORT))) != str(ENGINE_PORT):
        notes.add(NoteKind.CHANGED, f"vLLM listens on {ENGINE_PORT}, not {port}")
    by_name: dict[str, list[Option]] = {}
    for each in launch.options:
        by_name.setdefault(each.name, []).append(each)
    for name, options in by_name.items():
        words = [word for each in options for word in each.words]
        text = " ".join(words)
        if name in (
            "api-key",
            "hf-token",
            "port",
            "nnodes",
            "node-rank",
            "master-addr",
            "tensor-parallel-size",
        ):
            continue
        if needs_a_shell(text) or (
            not is_known(text) and name in known_flags.KNOWN_FLAGS - {"host", "chat-template"}
        ):
            notes.add(NoteKind.LEFT_OUT, f"--{name}, whose value comes from {sources(text)}: state it")
        elif name == "distributed-executor-backend" and flags[name] == "ray":
            notes.add(NoteKind.CHANGED, "Ray is not started: vLLM joins a replica's GPUs and nodes itself")
        elif name not in _RESTATED and (name, flags.get(name)) != ("host", "0.0.0.0"):
            _carry_flag(name, [for_kubelet(word) for word in words], shape, spec, notes)


def _carry_flag(
    name: str, words: Sequence[str], shape: ModelShape | None, spec: Object, notes: Notes
) -> None:
    """The operator's own checks decide, so that what is written is accepted."""
    refusal = _refusal(spec, words, shape)
    if refusal and refusal != _refusal(spec, [], shape):
        notes.add(NoteKind.LEFT_OUT, refusal if f"--{name}" in refusal else f"--{name}: {refusal}")
    else:
        spec["engine"]["args"] += words


def _refusal(spec: Object, words: Sequence[str], shape: ModelShape | None) -> str | None:
    trial = {"model": spec["model"], "engine": spec["engine"] | {"args": list(words)}}
    try:
        parsed = parse_spec(InferenceDeploymentSpec, trial)
        flags = user_flags(parsed)
        if shape:
            check_release(parsed, flags, shape, read_image(parsed.engine.image or DEFAULT_IMAGE))
            check_new_engine(parsed, shape)
    except SpecError as error:
        return error.problem
    return None


def _carry_layout(
    workload: Workload, launch: Launch, shape: ModelShape | None, spec: Object, notes: Notes
) -> None:
    flags, gpus = known_flags_of(launch), gpus_per_pod(launch.container) * workload.nodes
    tensor, stages, engines = (
        count_flag(flags, f"{kind}-parallel-size", 1) for kind in ("tensor", "pipeline", "data")
    )
    if not is_known(stated := " ".join(launch.values("tensor-parallel-size"))):
        tensor = max(1, gpus // (stages * engines))
        notes.add(
            NoteKind.ASSUMED,
            f"tensor parallelism is {tensor}, by the GPUs asked for: it comes from {sources(stated)}",
        )
    if workload.nodes > 1 and (engines > 1 or launch.values("data-parallel-size-local")):
        raise NotImportableError(
            "its data-parallel engines span nodes, and Plimsoll keeps them in one pod: leave it as it is"
        )
    spanned = workload.nodes // stages  # nodes that share each layer
    if spanned > 1 and tensor % spanned == 0:
        notes.add(
            NoteKind.CHANGED,
            f"TP {tensor} becomes TP {tensor // spanned} × PP {stages * spanned}, as Plimsoll keeps tensor "
            "parallelism inside a node",
        )
        tensor, stages = tensor // spanned, stages * spanned
    spec["placement"]["tensorParallel"] = tensor
    if stages > 1 or workload.nodes == 1:
        spec["placement"]["pipelineParallel"] = stages
    if engines > 1 and shape and not shape.is_moe:
        spec["replicas"] *= engines
        notes.add(
            NoteKind.CHANGED,
            f"each of a pod's {engines} data-parallel engines is a replica, as they share nothing",
        )
    elif engines > 1 or (shape and shape.is_moe):
        spec["engine"]["args"] += ["--data-parallel-size", str(engines)]
    if shape and shape.is_moe and tensor * engines > 1 and "enable-expert-parallel" not in flags:
        spec["engine"]["args"] += ["--no-enable-expert-parallel"]  # or the plan may choose it
    used = tensor * stages * engines
    if gpus != used and not launch.container.get("resources", {}).get("claims"):
        notes.add(
            NoteKind.CHANGED,
            f"a replica gets only the GPUs that vLLM uses ({used}); the workload asked for {gpus}",
        )


def _carry_model(launch: Launch, flags: Flags, shape: ModelShape | None, spec: Object, notes: Notes) -> None:
    model = spec["model"]
    served = list(flags.get("served-model-name") or [launch.model])
    if served != [model["id"]]:
        model["servedNames"] = served
    if "revision" in flags and "source" not in model:
        model["revision"] = flags["revision"]
    if flags.get("trust-remote-code"):
        model["trustRemoteCode"] = True
    for name in known_flags.TASK:
        if task := _TASKS.get(str(flags.get(name))):
            model["task"] = task
        elif flags.get(name, "auto") not in ("auto", "none", "pooling"):
            notes.add(NoteKind.LEFT_OUT, f"--{name} {flags[name]}: model.task is generate, embed or score")
    if flags.get("runner") == "pooling" and "task" not in model:
        model["task"] = shape.task if shape and shape.task != "generate" else "embed"
    if flags.get("max-model-len") in ("auto", "-1") or not ("max-model-len" in flags or shape):
        notes.add(
            NoteKind.CHANGED, "the context is the model's up to 32K tokens: set model.maxContext for more"
        )
    elif not shape:
        model["maxContext"] = count_flag(flags, "max-model-len", 0)
    else:
        asked = count_flag(flags, "max-model-len", shape.max_context)
        model["maxContext"] = min(asked, with_stretched_context(shape, flags, asked).max_context)
        if model["maxContext"] < asked:
            notes.add(
                NoteKind.CHANGED, f"the context is the model's {shape.max_context:,} tokens, not {asked:,}"
            )


def _carry_precision(flags: Flags, shape: ModelShape | None, spec: Object, notes: Notes) -> None:
    method, cache = flags.get("quantization"), str(flags.get("kv-cache-dtype", "auto"))
    if method in ("fp8", "fp8_per_tensor"):
        spec["precision"]["weights"] = "fp8"
    elif method and shape and not shape.is_quantized:
        notes.add(
            NoteKind.LEFT_OUT,
            f"--quantization {method}: only fp8 can be applied at load time, so the weights keep 16 bits; "
            "use a quantized checkpoint, or precision.weights",
        )
    elif method:
        notes.add(
            NoteKind.CHANGED,
            f"--quantization {method} is not passed: vLLM reads the method from the checkpoint",
        )
    if cache.startswith("fp8"):
        spec["precision"]["kvCache"] = "fp8"
    if cache not in ("auto", "fp8", "fp8_e4m3"):
        kept = spec["precision"].get("kvCache", "native")
        notes.add(NoteKind.CHANGED, f"--kv-cache-dtype {cache} becomes precision.kvCache: {kept}")
