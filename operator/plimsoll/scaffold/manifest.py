"""The manifest that `plimsoll init` writes, with the other useful fields commented out."""

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from plimsoll.api.base import DNS_NAME_PATTERN, Object
from plimsoll.api.deployment import InferenceDeploymentSpec, Request
from plimsoll.api.names import API_VERSION
from plimsoll.api.units import DURATION_PATTERN, parse_count
from plimsoll.api.validation import SpecError, parse_spec
from plimsoll.arguments import check_namespace, parse_option
from plimsoll.errors import PlimsollError
from plimsoll.scaffold.model import FoundModel
from plimsoll.workload.request import DEFAULT_CONTEXT_CAP

_LONGEST_SERVICE_NAME = 63
_COMMENT_COLUMN = 34
_YAML_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_OPTIONAL_FIELDS = """\
  # Precision never drops unless it is asked for: native, fp8 or cheapest.
  # precision: {weights: cheapest, kvCache: cheapest}
  # The part of each replica's capacity to leave unused at the peak.
  # headroomPercent: 15
  # Limit the choice of GPUs, or widen it to spot pools.
  # placement: {gpus: [H100-SXM, H200-SXM], allowSpot: true}
  # Follow the observed traffic. Without this, the replicas are those that the peak needs.
  # scaling: {mode: Headroom, minReplicas: 1, maxReplicas: 8}
  # Demand the API key in this Secret from clients.
  # endpoint:
  #   apiKeyFrom: {name: model-api-key, key: api-key}
  # More arguments and environment for vLLM.
  # engine:
  #   args: [--disable-uvicorn-access-log]
  #   env: [{name: VLLM_LOGGING_LEVEL, value: INFO}]
"""


@dataclass(frozen=True, slots=True)
class Wishes:
    """The options given. `load` and `slo` have the manifest's field names; None is not given."""

    name: str | None = None
    namespace: str | None = None
    load: Object = field(default_factory=dict)
    input_tokens: str | None = None
    output_tokens: str | None = None
    max_context: str | None = None
    slo: Object = field(default_factory=dict)


def manifest_text(model: FoundModel, wishes: Wishes) -> str:
    """Refuses wishes that the API server or the model would."""
    name = _checked_name(wishes) or name_for(model.id)
    generates = model.shape is None or model.shape.task == "generate"
    load, slo = _given(wishes.load) or {"concurrency": 8}, _given(wishes.slo)
    if len(load) > 1:
        raise PlimsollError("give only one of --rate, --concurrency and --tokens-per-day")
    if not generates and (wishes.output_tokens or "tpot" in slo):
        raise PlimsollError(f"{model.id} generates no tokens: leave out --output-tokens and --tpot")
    request, context = _lengths(model, wishes, generates)
    try:
        parse_spec(
            InferenceDeploymentSpec,
            {"model": {"id": model.id}, "traffic": {**load, "requests": [request]}, "slo": slo},
        )
    except SpecError as error:
        option = re.sub("[A-Z]", r"-\g<0>", str(error.path[-1]).replace("requestsPerSecond", "rate")).lower()
        raise PlimsollError(f"--{option}: {str(error).partition(': ')[2]}") from None
    lines = [
        "# `plimsoll plan -f FILE` shows where this would run and what it would cost.",
        "# `kubectl explain inferencedeployment.spec` describes every field.",
        *(line for note in model.notes for line in _prose(f"Note: {note}")),
        f"apiVersion: {API_VERSION}",
        "kind: InferenceDeployment",
        "metadata:",
        f"  name: {_scalar(name)}",
        *([f"  namespace: {_scalar(wishes.namespace)}"] if wishes.namespace else []),
        "spec:",
        *_model_lines(model, name, context, wishes.namespace),
        "  # The peak to size for, as one of requestsPerSecond, concurrency and tokensPerDay.",
        "  traffic:",
        *(f"    {key}: {_scalar(value)}" for key, value in load.items()),
        _remarked("    requests:", "Mean lengths. Add entries, each with a weight, for a mix."),
        f"      - {_flow(request)}",
        "  # Latency targets. Without any, the plan is the cheapest that carries the traffic.",
        f"  slo: {_flow(slo)}"
        if slo
        else f"  # slo: {{{'ttft: 2s, tpot: 100ms' if generates else 'latency: 1s'}, percentile: 95}}",
    ]
    return "\n".join(lines) + "\n" + _OPTIONAL_FIELDS


def name_for(model_id: str) -> str:
    """One that a Service may have too, so that the endpoint bears it unchanged."""
    name = re.sub("[^a-z0-9]+", "-", model_id.rpartition("/")[2].lower()).strip("-")
    return (name if name[:1].isalpha() else f"model-{name}")[:_LONGEST_SERVICE_NAME].rstrip("-")


def _checked_name(wishes: Wishes) -> str | None:
    name, namespace = wishes.name, wishes.namespace
    if name is not None and not (re.fullmatch(DNS_NAME_PATTERN, name) and len(name) <= 253):
        raise PlimsollError(f"--name: Kubernetes refuses {name!r:.80}: write it like {name_for(name)}")
    check_namespace(namespace)
    return name


def _given(values: Object) -> Object:
    return {key: value for key, value in values.items() if value is not None}


def _count(option: str, text: str | None) -> int | None:
    return None if text is None else parse_option(option, text, parse_count)


def _lengths(model: FoundModel, wishes: Wishes, generates: bool) -> tuple[Object, int | None]:
    """The request and the context. Lengths that nobody asked for yield to a short context."""
    stated = _count("--max-context", wishes.max_context)
    most = model.shape.max_context if model.shape else None
    if stated and most and stated > most:
        raise PlimsollError(f"--max-context: {stated:,} is beyond the model's {most:,} tokens: lower it")
    limit, usual = stated or most, Request()
    prompt = _count("--input-tokens", wishes.input_tokens)
    answer = _count("--output-tokens", wishes.output_tokens) or 0
    room = limit or float("inf")
    if generates and not answer:
        answer = int(max(1, min(usual.output_tokens, room - prompt if prompt else room / 5)))
    prompt = prompt or int(max(1, min(usual.input_tokens, room - answer)))
    if prompt + answer > room:
        raise PlimsollError(
            f"{prompt + answer:,} tokens in and out do not fit a context of {limit:,}: "
            "lower --input-tokens or --output-tokens"
        )
    # The lengths are means, so a long request gets room for one of twice the size.
    context = stated or (most and min(most, max(DEFAULT_CONTEXT_CAP, 2 * (prompt + answer))))
    return {"inputTokens": prompt} | ({"outputTokens": answer} if generates else {}), context


def _model_lines(model: FoundModel, name: str, context: int | None, namespace: str | None) -> Iterator[str]:
    shape = model.shape
    yield "  model:"
    yield f"    id: {_scalar(model.id)}"
    yield _remarked(
        f"    {'task: ' + shape.task if shape else '# task: generate'}", "generate, embed or score"
    )
    most = f" The model allows {shape.max_context:,}." if shape else ""
    yield _remarked(
        f"    maxContext: {context}" if context else "    # maxContext: 32768", f"Prompt and answer.{most}"
    )
    need = (
        "The model is gated: accept its licence" if model.is_gated else "If it is gated: accept its licence"
    )
    yield f"    # {need} on the Hub, and give the pods a token."
    where = f" -n {namespace}" if namespace else ""
    yield f"    # Run: kubectl{where} create secret generic hf --from-literal=token=$HF_TOKEN"
    yield f"    {'' if model.is_gated else '# '}tokenFrom: {{name: hf, key: token}}"
    if shape and shape.needs_remote_code:
        yield "    # Let vLLM run the Python code that ships with the model."
        yield "    # trustRemoteCode: true"
    yield "    # The names that clients ask for, in place of the id."
    yield f"    # servedNames: [{_scalar(name)}]"
    yield "    # Keep downloads and compiled graphs between starts, in this PersistentVolumeClaim."
    yield "    # cache: {claimName: models}"


def _remarked(line: str, remark: str) -> str:
    return f"{line:<{_COMMENT_COLUMN - 2}}  # {remark}"


def _prose(text: str) -> list[str]:
    plain = "".join(each if each.isprintable() else " " for each in text)
    return textwrap.wrap(plain, 100, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)


def _flow(values: Object) -> str:
    return "{" + ", ".join(f"{key}: {_scalar(value)}" for key, value in values.items()) + "}"


def _scalar(value: str | float) -> str:
    """A string is left bare only where no YAML version reads it as anything else."""
    if not isinstance(value, str):
        return yaml.safe_dump(value).partition("\n")[0].removesuffix(".0")
    is_word = re.fullmatch(r"[A-Za-z][A-Za-z0-9_./-]*", value) and value.lower() not in _YAML_WORDS
    return value if is_word or re.fullmatch(DURATION_PATTERN, value) else json.dumps(value)
