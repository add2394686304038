"""Which shape a resource is sized from: the recorded one while its source is unchanged, else a fresh one."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from plimsoll.api.deployment import InferenceDeploymentSpec, ModelSpec
from plimsoll.api.hashing import short_hash
from plimsoll.api.record import PlanRecord
from plimsoll.errors import ModelNotFoundError, PlimsollError
from plimsoll.models.sources import ModelQuery, ResolvedModel
from plimsoll.sizing.architecture.model import shape_to_json
from plimsoll.vllm.engine_args import draft_model_id
from plimsoll.vllm.pooling import as_named
from plimsoll.workload.request import ModelInput
from plimsoll.workload.user_flags import user_flags

Resolver = Callable[[ModelQuery], ResolvedModel]
_DRAFT_KEY = "draft_config.json"


def select_model(
    spec: InferenceDeploymentSpec,
    config_map: Mapping[str, str] | None,
    resolve: Resolver,
    record: PlanRecord | None = None,
    *,
    refresh: bool = False,
) -> ModelInput:
    """`config_map` is the data of `model.configFrom`; None if that does not exist.

    A running deployment falls back on its record, so it needs neither the Hub nor its ConfigMap.
    """
    model, draft_id = spec.model, draft_model_id(user_flags(spec))
    if draft_id == model.id:
        draft_id = None  # its own prediction layers, not a second copy
    reference = model.config_from and model.config_from.to_object()
    named = short_hash(
        model.id, model.revision, reference, model.weight_bytes, model.kv_bytes_per_token, draft_id
    )
    recorded = None
    if record and record.model_hash.startswith(named):
        recorded = ModelInput(record.model_shape, record.model_source, record.model_hash, record.draft_shape)
    try:
        query = _query(model, config_map)
        draft_config = (config_map or {}).get(_DRAFT_KEY) if draft_id else None
        whole = f"{named}.{short_hash(query.config_json, query.quant_config_json, draft_config)}"
        if recorded and recorded.hash == whole and not refresh:
            return recorded
        resolved = resolve(query)
        draft = _draft_shape(resolve, ModelQuery(draft_id, config_json=draft_config)) if draft_id else None
    except PlimsollError as error:
        if recorded is None:
            raise
        return replace(recorded, warning=f"sized from the config recorded at the last plan, because {error}")
    return ModelInput(shape_to_json(as_named(model.id, resolved.shape)), resolved.source, whole, draft)


def _query(model: ModelSpec, config_map: Mapping[str, str] | None) -> ModelQuery:
    query = ModelQuery(
        model.id, model.revision, weight_bytes=model.weight_bytes, kv_bytes_per_token=model.kv_bytes_per_token
    )
    if (reference := model.config_from) is None:
        return query
    create = f"kubectl create configmap {reference.name} --from-file={reference.key}"
    if config_map is None:
        raise ModelNotFoundError(
            f"model.configFrom names the ConfigMap {reference.name}, which is not there: {create} "
            "(in the resource's namespace; offline, give its manifest with -f)"
        )
    if reference.key not in config_map:
        keys = ", ".join(sorted(config_map)) or "nothing"
        raise ModelNotFoundError(
            f"the ConfigMap {reference.name} has no key {reference.key}, only {keys}: "
            "set model.configFrom.key"
        )
    return replace(
        query, config_json=config_map[reference.key], quant_config_json=config_map.get("hf_quant_config.json")
    )


def _draft_shape(resolve: Resolver, query: ModelQuery) -> str:
    try:
        return shape_to_json(resolve(query).shape)
    except PlimsollError as error:
        error.args = (
            f"the draft model in engine.args: {error} (a draft's config goes under the key {_DRAFT_KEY})",
        )
        raise
