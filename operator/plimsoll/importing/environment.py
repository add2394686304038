"""The container's variables. A credential that stands in the manifest moves to a Secret, unprinted."""

import re
from collections.abc import Iterator

from plimsoll.api.base import Object
from plimsoll.api.names import API_KEY_VARIABLE
from plimsoll.importing.launch import Launch
from plimsoll.importing.notes import TOKEN, NoteKind, Notes, NotImportableError
from plimsoll.importing.variables import (
    for_kubelet,
    is_credential,
    is_known,
    needs_a_shell,
    referenced,
    sources,
)
from plimsoll.importing.workloads import Workload
from plimsoll.json_values import mapping
from plimsoll.workload.user_flags import REFUSED_VARIABLES

_HUB_TOKENS = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
_TO_BE_GIVEN = "to-be-given"  # becomes a key of the Secret, so that no server opens for want of its key
_NO_SECRET = r"\$\([-.\w]+\)|[01]|true|false"
_MOST_IN_A_COMMAND = 32
_ALREADY_READ = ("STORAGE_URI", "VLLM_ADDITIONAL_ARGS")  # KServe's
# A flag or a variable with its value, in one word or a shell's line; and a header's token.
_NAMED_VALUE = re.compile(
    r"""(?<![\w.-])(?:(?P<flag>--?[\w.-]+)(?:=|[ \t]+)|(?P<variable>\w+)=|Bearer[ ])"""
    r"""["']?(?P<value>[^\s"'$;&|`/-][^\s"';&|`]*)"""
)


def carry_environment(workload: Workload, launch: Launch, name: str, spec: Object, notes: Notes) -> None:
    """Sets engine.env, and the references to the Hub's token and the API key."""
    variables: dict[str, Object] = {each["name"]: dict(each) for each in launch.container.get("env", ())}

    def set_from(variable: str, word: str) -> None:
        source = referenced(word)
        if needs_a_shell(word):
            notes.add(
                NoteKind.LEFT_OUT,
                f"the variable {variable}, which comes from {sources(word)}: set it in engine.env",
            )
        elif source != variable:
            copied = variables[source] if source in variables else {"value": for_kubelet(word)}
            variables.pop(variable, None)  # it may refer to any other, so it goes last
            variables[variable] = {"name": variable} | {
                key: each for key, each in copied.items() if key != "name"
            }

    for variable, word in launch.exported.items():
        set_from(variable, _TO_BE_GIVEN if is_credential(variable) and needs_a_shell(word) else word)
    for word in launch.values("hf-token"):
        set_from(_HUB_TOKENS[0], word)
    keys = launch.values("api-key")
    holders = [API_KEY_VARIABLE] if len(keys) == 1 else [f"CLIENT_{n + 1}_API_KEY" for n in range(len(keys))]
    for variable, word in zip(holders, keys, strict=True):
        set_from(variable, _TO_BE_GIVEN if needs_a_shell(word) else word)
    if len(keys) > 1:
        spec["engine"]["args"] += ["--api-key", *(f"$({each})" for each in holders)]
        variables.pop(API_KEY_VARIABLE, None)
    notes.secrets |= {each for each in (*keys, *launch.values("hf-token")) if is_known(each)}
    for variable in (*REFUSED_VARIABLES, *_ALREADY_READ):
        if variables.pop(variable, None) and variable in REFUSED_VARIABLES:
            notes.add(NoteKind.LEFT_OUT, f"the variable {variable}: {REFUSED_VARIABLES[variable]}")
    _hide_literals(workload, variables, f"{name}-credentials", notes)

    used = str([spec["engine"]["args"], list(variables.values())])
    if token := next(filter(None, (_secret(variables, each, used) for each in _HUB_TOKENS)), None):
        spec["model"]["tokenFrom"] = token
    if key := _secret(variables, API_KEY_VARIABLE, ""):
        spec["endpoint"] = {"apiKeyFrom": key}
        notes.add(NoteKind.CHANGED, "the API key guards every path but health and metrics, not only /v1")
    spec["engine"]["env"] = list(variables.values())


def hide_other_credentials(workload: Workload, name: str, pod: Object, notes: Notes) -> None:
    """Those in the variables and commands of sidecars and init containers."""
    for container in pod["containers"] + pod["initContainers"]:
        variables = {each["name"]: each for each in container.get("env", ())}
        _move_out_of_command(container, variables, notes)
        _hide_literals(workload, variables, f"{name}-{container['name']}-credentials", notes)
        container["env"] = list(variables.values())


def _credentials_in(words: list[str]) -> Iterator[str]:
    for before, word in zip(["", *words], words, strict=False):
        is_a_value = re.fullmatch(r"--?[\w.-]+", before) and not word.startswith(("-", "$", "/"))
        if word and is_a_value and _names_a_credential(before):
            yield word
        for match in _NAMED_VALUE.finditer(word):
            if not (named := match["flag"] or match["variable"]) or _names_a_credential(named):
                yield match["value"]
        yield from (match[0] for match in TOKEN.finditer(word) if "$" not in match[0] and match[0] != "git")


def _names_a_credential(word: str) -> bool:
    return is_credential(re.sub(r"[-.]", "_", word))


def _move_out_of_command(container: Object, variables: dict[str, Object], notes: Notes) -> None:
    """Each becomes a variable, which the kubelet puts back into the command."""
    words = [*container.get("command", ()), *container.get("args", ())]
    found = [each for each in dict.fromkeys(_credentials_in(words)) if not re.fullmatch(_NO_SECRET, each)]
    if not found:
        return
    if len(found) > _MOST_IN_A_COMMAND:
        raise NotImportableError(f"the command of {container['name']} is full of credentials: use a Secret")
    holders = {value: f"COMMAND_{number}_SECRET" for number, value in enumerate(found, 1)}
    variables |= {holder: {"name": holder, "value": value} for value, holder in holders.items()}
    values = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w-])(?:{values})(?![\w-])")
    for field in {"command", "args"} & container.keys():
        container[field] = [pattern.sub(lambda match: f"$({holders[match[0]]})", w) for w in container[field]]
    notes.add(
        NoteKind.CHANGED,
        f"the command of {container['name']} reads its credentials, in their order, from "
        f"{', '.join(holders.values())}",
    )


def _secret(variables: dict[str, Object], name: str, used: str) -> Object | None:
    """Takes a variable out, if a field can refer to its Secret instead."""
    source = mapping(variables.get(name), "valueFrom", "secretKeyRef")
    if source.get("optional") or not {"name", "key"} <= source.keys():
        return None
    if f"$({name})" not in used:
        del variables[name]
    return {"name": source["name"], "key": source["key"]}


def _hide_literals(workload: Workload, variables: dict[str, Object], secret: str, notes: Notes) -> None:
    literals = [
        name
        for name, each in variables.items()
        if each.get("value")
        and (is_credential(name) or each["value"] in notes.secrets)
        and not re.fullmatch(_NO_SECRET, each["value"])
    ]
    found = [variables[name]["value"] for name in literals]
    for name in literals:
        notes.secrets.add(variables[name]["value"])
        variables[name] = {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": name}}}
    if literals:
        notes.has_literal_secret |= any(each != _TO_BE_GIVEN for each in found)
        where = f" -n {workload.namespace}" if workload.namespace else ""
        notes.add(
            NoteKind.TO_DO,
            "credentials outside a Secret are not copied, and the pods wait for them: kubectl create secret "
            f"generic {secret}{where} {' '.join(f'--from-literal={each}=...' for each in literals)}",
        )
