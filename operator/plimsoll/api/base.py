"""What the resource models share: naming, strictness, and rules stated once for CEL and Python."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    model_validator,
)

from plimsoll.api.units import COUNT_PATTERN, DURATION_PATTERN, parse_count, parse_duration_seconds
from plimsoll.errors import PlimsollError

Object = dict[str, Any]  # Kubernetes JSON

_MAX_PASSTHROUGH_DEPTH, _MAX_PASSTHROUGH_VALUES = 32, 10_000
_ACRONYMS = {
    "gib": "GiB",
    "gpu": "GPU",
    "gpus": "GPUs",
    "tflops": "TFLOPS",
    "gb": "GB",
    "slo": "SLO",
    "mig": "MIG",
}


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(_ACRONYMS.get(word, word.capitalize()) for word in rest)


def as_stored(mapping: Any) -> Any:
    """A mapping as the API server keeps it: it drops nulls, and JSON does not tell 3.0 from 3."""
    if not isinstance(mapping, dict):
        return mapping
    return {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in mapping.items()
        if value is not None
    }


@dataclass(frozen=True)
class Rule:
    """A check across fields: `cel` for the API server, `holds` for files read offline."""

    cel: str
    holds: Callable[[Any], bool]
    message: str


class Output(BaseModel):
    """Something that we write. Fields from a later release are passed over when it is read back."""

    model_config = ConfigDict(
        alias_generator=_camel_case,
        validate_by_name=True,
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        protected_namespaces=(),
    )

    def to_object(self) -> Object:
        """As Kubernetes stores it."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class Input(Output):
    """Something that users write. It is as strict as the API server."""

    model_config = ConfigDict(extra="forbid", strict=True, validate_by_name=False)
    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _as_the_api_server_reads(cls, data: Any) -> Any:
        return as_stored(data)

    @model_validator(mode="after")
    def _follows_rules(self) -> Self:
        for rule in self.rules:
            if not rule.holds(self):
                raise ValueError(rule.message)
        return self


def _count(value: Any) -> int:
    try:
        return parse_count(value)
    except PlimsollError as error:
        raise ValueError(str(error)) from None


def _duration(text: str) -> str:
    try:
        if parse_duration_seconds(text) <= 0:
            raise ValueError("must be longer than zero")
    except PlimsollError as error:
        raise ValueError(str(error)) from None
    return text


def _within_limits(value: Object) -> Object:
    """Level by level, as recursion is what a deep one would exhaust."""
    level: list[Any] = [value]
    count = 0
    for _ in range(_MAX_PASSTHROUGH_DEPTH):
        holders = (each for each in level if isinstance(each, dict | list))
        level = [item for each in holders for item in (each.values() if isinstance(each, dict) else each)]
        if (count := count + len(level)) > _MAX_PASSTHROUGH_VALUES:
            raise ValueError(f"holds over {_MAX_PASSTHROUGH_VALUES:,} values: use fewer")
        if not level:
            return value
    raise ValueError(
        f"is nested {_MAX_PASSTHROUGH_DEPTH} deep or more, too deep for a pod: check its structure"
    )


Labels = Annotated[dict[str, str], Field(max_length=32), BeforeValidator(as_stored)]
Count = Annotated[
    int,
    BeforeValidator(_count),
    WithJsonSchema(
        {"x-kubernetes-int-or-string": True, "pattern": COUNT_PATTERN, "minimum": 1, "maximum": 10**15 - 1}
    ),
]
Duration = Annotated[
    str,
    AfterValidator(_duration),
    WithJsonSchema(
        {
            "type": "string",
            "maxLength": 40,
            "pattern": DURATION_PATTERN,
            "x-kubernetes-validations": [
                {"rule": "self.matches('[1-9]')", "message": "must be longer than zero"}
            ],
        }
    ),
]
# Passed on to Kubernetes, which checks it.
Passthrough = Annotated[
    Object,
    AfterValidator(_within_limits),
    WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True}),
]

DNS_NAME_PATTERN = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
