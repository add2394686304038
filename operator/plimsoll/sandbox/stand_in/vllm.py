"""A simulated vLLM container: what it makes of its arguments, and what it logs."""

from plimsoll.api.base import Object
from plimsoll.api.names import API_KEY_VARIABLE, MODEL_SHAPE_ANNOTATION
from plimsoll.errors import PlimsollError
from plimsoll.in_pod import ADAPTERS_VARIABLE, KEY
from plimsoll.models import catalogue
from plimsoll.sandbox.controls import annotation
from plimsoll.sandbox.pods.ranks import Rank, check_gpus, read_rank
from plimsoll.sandbox.stand_in import failures
from plimsoll.sandbox.stand_in.adapters import SimulatedAdapters
from plimsoll.sandbox.stand_in.engine import SimulatedEngine
from plimsoll.sandbox.stand_in.vllm_api import SimulatedApi
from plimsoll.sizing.architecture.model import shape_from_json
from plimsoll.sizing.hardware.gpus import GIB, GPU
from plimsoll.sizing.replica import DEFAULT_VLLM_VERSION
from plimsoll.vllm.engine_args import replica_from_flags
from plimsoll.vllm.flags import Flags, read_flags
from plimsoll.vllm.image import read_image


class SimulatedVLLM:
    """One start of a container named `vllm`. `failure` says why it will die as it loads, if it will."""

    def __init__(
        self, pod: Object, image: str, words: list[str], variables: dict[str, str], gpu: GPU | None, gpus: int
    ) -> None:
        arguments = words[words.index("serve") + 1 :] if "serve" in words[:2] else words
        self.model = arguments[0] if arguments else ""
        self.rank = Rank()
        self.engine: SimulatedEngine | None = None  # a follower has none
        self.failure: failures.Failure | None = None
        self._names = [self.model]
        settings = variables.get(ADAPTERS_VARIABLE)
        self.adapters = SimulatedAdapters(pod, settings) if settings else None
        self._key = variables.get(API_KEY_VARIABLE, "")
        self._guarded = "/" if f"{KEY}.Middleware" in arguments else "/v1"
        self._renders = "--enable-scale-out" in arguments
        try:
            if self._guarded == "/" and API_KEY_VARIABLE in variables and not self._key.strip():
                raise PlimsollError("The API key is empty, or has white space around it")
            flags = read_flags(arguments)
            self._names = list(flags.get("served-model-name") or self._names)
            self.rank = read_rank(flags)
            check_gpus(self.rank.world, gpus)
            if not self.rank.headless:
                self.engine = _engine(pod, self.model, image, flags, gpu)
                self.failure = self.engine.failure()
        except PlimsollError as error:
            self.failure = failures.Failure(failures.BAD_ARGUMENTS, f"ValueError: {error}")

    def loading_log(self) -> list[str]:
        """What it prints as it starts."""
        return ["(EngineCore pid=212) INFO Loading model from scratch..."]

    def ready_log(self) -> list[str]:
        """What it prints once loaded."""
        assert self.engine
        memory, context = self.engine.memory, self.engine.replica.engine.max_context
        lines = [
            f"Model loading took {memory.weights_bytes / GIB:.2f} GiB memory and 0.0 seconds",
            f"Available KV cache memory: {memory.kv_cache_bytes / GIB:.2f} GiB",
            f"GPU KV cache size: {memory.kv_cache_tokens:,} tokens, Maximum concurrency for {context:,} "
            f"tokens per request: {memory.max_concurrency:.2f}x",
        ]
        started = "INFO:     Application startup complete."
        return [*(f"(EngineCore pid=212) INFO {line}" for line in lines), started]

    @property
    def api(self) -> SimulatedApi:
        """What answers on port 8000."""
        assert self.engine
        return SimulatedApi(
            self.engine, self.model, self._names, self._key, self._guarded, self._renders, self.adapters
        )


def _engine(pod: Object, model: str, image: str, flags: Flags, gpu: GPU | None) -> SimulatedEngine:
    stated = annotation(MODEL_SHAPE_ANNOTATION, pod)  # a pod written by hand has none
    shape = shape_from_json(stated) if stated else catalogue.lookup(model)
    if shape is None:
        raise PlimsollError(
            f"the sandbox cannot simulate {model}: serve one that `plimsoll models` lists, "
            "or run it through an InferenceDeployment"
        )
    if gpu is None:
        raise PlimsollError("the sandbox cannot simulate vLLM on a node whose labels name no known GPU")
    version = read_image(image).version or DEFAULT_VLLM_VERSION
    return SimulatedEngine(replica_from_flags(shape, gpu, flags, version))
