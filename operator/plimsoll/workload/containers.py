"""The model's container, among a pod's."""

from plimsoll.api.base import Object
from plimsoll.api.names import ENGINE_CONTAINER


def engine_container(pod_spec: Object) -> Object:
    """Of a pod that we rendered, which always has one."""
    container: Object = next(each for each in pod_spec["containers"] if each["name"] == ENGINE_CONTAINER)
    return container
