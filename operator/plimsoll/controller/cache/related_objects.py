"""What bears on a plan besides nodes and pods: priorities, volumes, accounts and autoscalers' verdicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.names import ACCOUNT_LABEL
from plimsoll.api.resource import Key
from plimsoll.cluster.ledger import Ledger
from plimsoll.cluster.limit_ranges import limits_from_object
from plimsoll.cluster.needs import Selector, term_selector
from plimsoll.cluster.quotas import quota_from_object
from plimsoll.kube.list_watch import Ref
from plimsoll.rollout.snapshot import Volumes

# Cluster Autoscaler and Karpenter tell a pending pod, in these Events, whether a node will come.
AUTOSCALER_EVENT_SELECTORS = (
    "reason=NotTriggerScaleUp",
    "reason=FailedScaleUp",
    "reason=TriggeredScaleUp",
    "source=karpenter",
    "source=eks-auto-mode/compute",
)
_NODE_COMES = ("TriggeredScaleUp", "Nominated")
_NO_NODE_COMES = ("NotTriggerScaleUp", "FailedScaleUp", "FailedScheduling", "InsufficientCapacityError")


class _PriorityClass(NamedTuple):
    value: int = 0
    is_default: bool = False
    preempts: bool = False


@dataclass
class RelatedObjects:
    """Each method that takes a Ref is a Mirror's listener."""

    _classes: dict[str, _PriorityClass] = field(default_factory=dict)
    _claims: dict[Key, tuple[str, bool]] = field(default_factory=dict)  # volume, and is for one node
    _leaving_claims: set[Key] = field(default_factory=set)
    _volumes: dict[str, Selector] = field(default_factory=dict)
    # By pod and then autoscaler: the Event's version, whether it refuses, and its uid.
    _verdicts: dict[Key, dict[str, tuple[int, bool, str]]] = field(default_factory=dict)
    _accounts: dict[str, frozenset[str]] = field(default_factory=dict)  # the labelled ones, by namespace
    _uids: dict[tuple[str, str, str], str] = field(default_factory=dict)  # by kind, namespace and name

    def _is_replaced(self, kind: str, ref: Ref, body: Object | None) -> bool:
        """After a gap in a watch, an object's deletion is heard after its namesake's creation."""
        key = (kind, ref.namespace, ref.name)
        if body:
            self._uids[key] = ref.uid
        elif self._uids.get(key) == ref.uid:
            del self._uids[key]
        return not body and key in self._uids

    def on_priority_class(self, ref: Ref, body: Object | None) -> None:
        """Keeps its value."""
        if self._is_replaced("class", ref, body):
            return
        self._classes.pop(ref.name, None)
        if body:
            preempts = body.get("preemptionPolicy") != "Never"
            self._classes[ref.name] = _PriorityClass(
                body["value"], body.get("globalDefault", False), preempts
            )

    def priority(self, class_name: str) -> int:
        """What admission would give a pod of this class."""
        if class_name:
            return self._classes.get(class_name, _PriorityClass()).value
        return next((each.value for each in self._classes.values() if each.is_default), 0)

    @property
    def default_class(self) -> str:
        """The PriorityClass that admission gives a pod of none."""
        return next((name for name, each in self._classes.items() if each.is_default), "")

    def may_preempt(self, class_name: str) -> bool:
        """Unless its class says Never, or does not exist, so that its pods would be refused."""
        if class_name:
            return self._classes.get(class_name, _PriorityClass()).preempts
        return next((each.preempts for each in self._classes.values() if each.is_default), True)

    def preempts(self, class_name: str) -> bool:
        """Whether a waiting pod of this class would evict pods of no class."""
        found = self._classes.get(class_name, _PriorityClass())
        return found.preempts and found.value > self.priority("")

    def on_service_account(self, ref: Ref, body: Object | None) -> bool:
        """Keeps whether it carries our label. Returns whether that changed."""
        is_allowed = bool(body and (body["metadata"].get("labels") or {}).get(ACCOUNT_LABEL) == "true")
        allowed = self.allowed_accounts(ref.namespace)
        if self._is_replaced("account", ref, body) or is_allowed == (ref.name in allowed):
            return False
        self._accounts[ref.namespace] = allowed ^ {ref.name}
        if not self._accounts[ref.namespace]:
            del self._accounts[ref.namespace]
        return True

    def allowed_accounts(self, namespace: str) -> frozenset[str]:
        """The ServiceAccounts that resources in this namespace may name."""
        return self._accounts.get(namespace, frozenset())

    def on_quota(self, ledger: Ledger, ref: Ref, body: Object | None) -> bool:
        """Enters it in the ledger. Returns whether its rules changed, and not only its usage."""
        if self._is_replaced("quota", ref, body):
            return False
        old, new = ledger.admission.quota(ref.namespace, ref.name), quota_from_object(body) if body else None
        ledger.admission.set_quota(ref.namespace, ref.name, new)
        if not (old and new):
            return True
        ledger.room_changes += any(new.left.get(name, math.inf) > left for name, left in old.left.items())
        return (old.hard, old.scopes) != (new.hard, new.scopes)

    def on_limit_range(self, ledger: Ledger, ref: Ref, body: Object | None) -> bool:
        """Enters it in the ledger. Returns whether it is news."""
        if self._is_replaced("range", ref, body):
            return False
        ledger.admission.set_limit_range(ref.namespace, ref.name, limits_from_object(body) if body else None)
        return True

    def on_claim(self, ref: Ref, body: Object | None) -> None:
        """Keeps its volume and access mode."""
        if self._is_replaced("claim", ref, body):
            return
        self._claims.pop((ref.namespace, ref.name), None)
        self._leaving_claims.discard((ref.namespace, ref.name))
        if body:
            if "deletionTimestamp" in body["metadata"]:
                self._leaving_claims.add((ref.namespace, ref.name))
            spec = body["spec"]
            one_node = all(mode.startswith("ReadWriteOnce") for mode in spec.get("accessModes", ()))
            self._claims[ref.namespace, ref.name] = (spec.get("volumeName", ""), one_node)

    def on_volume(self, ref: Ref, body: Object | None) -> None:
        """Keeps the nodes that can mount it."""
        if self._is_replaced("volume", ref, body):
            return
        self._volumes.pop(ref.name, None)
        if body and (required := body["spec"].get("nodeAffinity", {}).get("required")):
            self._volumes[ref.name] = term_selector(required)

    def volumes(self, namespace: str, claim_names: Sequence[str]) -> Volumes:
        """What these claims mean for placement."""
        claims = {name: claim for name in claim_names if (claim := self._claims.get((namespace, name)))}
        return Volumes(
            tuple(self._volumes[volume] for volume, _ in claims.values() if volume in self._volumes),
            tuple(name for name, (_, one_node) in claims.items() if one_node),
            tuple(
                name
                for name in claim_names
                if name not in claims or (namespace, name) in self._leaving_claims
            ),
        )

    def on_autoscaler_event(self, ref: Ref, body: Object | None) -> Key | None:
        """Keeps each autoscaler's latest verdict on each pod. Returns the pod that it is about."""
        if body is None:
            self._verdicts = {
                pod: left
                for pod, said in self._verdicts.items()
                if (left := {source: held for source, held in said.items() if held[2] != ref.uid})
            }
            return None
        about, reason = body.get("involvedObject", {}), body.get("reason")
        if about.get("kind") != "Pod" or reason not in (*_NODE_COMES, *_NO_NODE_COMES):
            return None
        pod, version = (ref.namespace, about.get("name", "")), int(body["metadata"]["resourceVersion"])
        source = (body.get("source") or {}).get("component") or body.get("reportingComponent", "")
        said = self._verdicts.setdefault(pod, {})
        if version > said.get(source, (0,))[0]:
            said[source] = (version, reason in _NO_NODE_COMES, ref.uid)
        return pod

    def is_refused(self, namespace: str, pod_name: str) -> bool:
        """Whether the last word of every autoscaler that has spoken is that no node will come."""
        said = self._verdicts.get((namespace, pod_name), {})
        return bool(said) and all(refuses for _, refuses, _ in said.values())
