"""An InferenceDeployment as it is stored, with its spec parsed on first use."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.names import PROMOTE_ANNOTATION, REPLAN_ANNOTATION, WITHDRAW_ANNOTATION
from plimsoll.api.validation import SpecError, parse_spec

Key = tuple[str, str]  # namespace, name


@dataclass(frozen=True)
class Resource:
    """One that comes from a file has no uid."""

    namespace: str
    name: str
    raw_spec: object
    uid: str = ""
    generation: int = 0
    created: str = ""
    replan: str | None = None
    deleting: bool = False
    status: Object = field(default_factory=dict, compare=False)
    promote: str | None = None  # like `replan`, annotations whose every new value is an order
    withdraw: str | None = None

    @classmethod
    def from_object(cls, resource: Object, default_namespace: str = "default") -> "Resource":
        """Reads the metadata; the spec may yet turn out to be invalid."""
        metadata = resource["metadata"]
        annotations = metadata.get("annotations") or {}
        return cls(
            namespace=metadata.get("namespace") or default_namespace,
            name=metadata["name"],
            raw_spec=resource.get("spec"),
            uid=metadata.get("uid", ""),
            generation=metadata.get("generation", 0),
            created=str(metadata.get("creationTimestamp") or ""),
            replan=annotations.get(REPLAN_ANNOTATION),
            promote=annotations.get(PROMOTE_ANNOTATION),
            withdraw=annotations.get(WITHDRAW_ANNOTATION),
            deleting="deletionTimestamp" in metadata,
            status=resource.get("status") or {},
        )

    @property
    def key(self) -> Key:
        """Identifies it in the cluster."""
        return self.namespace, self.name

    @cached_property
    def spec(self) -> InferenceDeploymentSpec:
        """Raises SpecError if it is invalid."""
        return parse_spec(InferenceDeploymentSpec, self.raw_spec)

    @cached_property
    def is_valid(self) -> bool:
        """Whether `spec` can be read."""
        try:
            return self.spec is not None
        except SpecError:
            return False

    @property
    def is_paused(self) -> bool:
        """Even if the rest of its spec is invalid."""
        return isinstance(self.raw_spec, dict) and self.raw_spec.get("paused") is True

    def condition(self, kind: str) -> Object | None:
        """The condition of this type in its stored status."""
        return next((each for each in self.status.get("conditions", ()) if each["type"] == kind), None)

    def with_status(self, status: Object) -> "Resource":
        """The same resource, without parsing its spec again."""
        changed = replace(self, status=status)
        vars(changed).update({name: value for name, value in vars(self).items() if name != "status"})
        return changed
