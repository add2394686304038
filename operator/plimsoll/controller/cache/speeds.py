"""The speeds that resources have learnt, which others with the same model in their namespace use."""

from plimsoll.api.resource import Key, Resource
from plimsoll.api.status import LearntSpeed


class Speeds:
    """Fed with every resource, and read from its status."""

    def __init__(self) -> None:
        self._speeds: dict[tuple[str, str], dict[str, list[LearntSpeed]]] = {}  # by namespace and model, name

    def update(self, key: Key, old: Resource | None, new: Resource | None) -> set[str]:
        """Returns the models that the change concerns."""
        before, after = ((each.status.get("learntSpeeds") if each else None) or () for each in (old, new))
        if before == after:
            return set()
        speeds = [LearntSpeed.model_validate(each) for each in after]
        models = {each["model"] for each in (*before, *after)}
        for model in models:
            teachers = self._speeds.setdefault((key[0], model), {})
            teachers[key[1]] = [each for each in speeds if each.model == model]
            if not teachers[key[1]]:
                del teachers[key[1]]
            if not teachers:
                del self._speeds[key[0], model]
        return models

    def of(self, resource: Resource) -> list[LearntSpeed]:
        """Its own, then those of its neighbours, the slowest first."""
        model = resource.spec.model.id.lower() if resource.is_valid else ""
        teachers = self._speeds.get((resource.namespace, model), {})
        others = (each for name, speeds in teachers.items() if name != resource.name for each in speeds)
        return [*teachers.get(resource.name, ()), *sorted(others, key=lambda each: -each.time_factor)]
