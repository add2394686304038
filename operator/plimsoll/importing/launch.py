"""Finds the container that runs vLLM, and the arguments that reach it, however its command is spelt."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from posixpath import basename, join, normpath, relpath

import yaml

from plimsoll.api.base import Object
from plimsoll.importing.kinds import KSERVE_FOLDER
from plimsoll.importing.notes import NoteKind, Notes, NotImportableError
from plimsoll.importing.shell import Command, Script
from plimsoll.importing.variables import Effort, Variables, is_credential, is_known, reference, sources
from plimsoll.importing.workloads import Surroundings, Workload
from plimsoll.json_values import at, items, mapping
from plimsoll.vllm.command import Option, config_args, server_args, split_options
from plimsoll.vllm.flags import split_args

_SHELLS = ("sh", "bash", "dash", "ash", "zsh")
_WITHOUT_EFFECT = ("set", "echo", "printf", "wait", "exit", "true", ":", "trap", "tee", "[", "[[", "test")
_PROGRAM = re.compile(r"-c|(ba|da|a|z)?sh|python[\d.]*|ray|sleep|tail|vllm|bench|.*\.(sh|py)")
_RAY = re.compile(r"ray|(multi-node-serving|ray_init|run_cluster)\.sh")
_VLLM_IMAGE = re.compile(r"vllm|llm-d-(cuda|dev)")
_NOT_THE_SERVER = re.compile(r"router|operator|proxy|sidecar|exporter|bench|-sim\b|scheduler")
_ONLY_VLLMS = re.compile(r"--(tensor.parallel.size|gpu.memory.utilization|max.model.len|max.num.seqs)\b")
_KSERVE_SERVER = "huggingfaceserver"
_KSERVE_FLAGS = {"model-id": "model", "model-dir": "model", "model-name": "served-model-name"}
_KSERVE_FLAGS |= {"max-length": "max-model-len", "model-revision": "revision", "http-port": "port"}
_DEEPEST_SCRIPT = 5
_LONGEST_CONFIG, _MOST_ALIASES = 64 * 2**10, 10


@dataclass
class Launch:
    """`model` and the values of `options` may hold marks of `variables`."""

    container: Object = field(repr=False)
    model: str
    options: list[Option] = field(repr=False)
    variables: Variables
    exported: dict[str, str] = field(repr=False)
    has_vllm_program: bool = True

    def values(self, name: str) -> tuple[str, ...]:
        """Those of a flag's last mention."""
        return next((each.values for each in reversed(self.options) if each.name == name), ())


def mount_of(container: Object, path: str) -> tuple[Object, str] | None:
    """The innermost mount that holds a path, and the path inside its volume."""
    holding = [
        each
        for each in container.get("volumeMounts", ())
        if f"{normpath(path)}/".startswith(each["mountPath"].rstrip("/") + "/")
    ]
    if not path.startswith("/") or not holding:
        return None
    mount = max(holding, key=lambda each: len(each["mountPath"]))
    inside = normpath(join(mount.get("subPath", ""), relpath(path, mount["mountPath"] or "/")))
    return mount, "" if inside == "." else inside


def mentions_vllm(workload: Workload) -> bool:
    """A first look, which takes no form for granted."""
    for each in items(workload.template, "spec", "containers"):
        text = " ".join(str(at(each, key)) for key in ("name", "image", "command", "args"))
        if _VLLM_IMAGE.search(text.lower()) or _KSERVE_SERVER in text or _ONLY_VLLMS.search(text):
            return True
    return False


def find_launch(workload: Workload, around: Surroundings, notes: Notes) -> Launch | None:
    """None if it runs no vLLM server."""
    containers = workload.template["spec"]["containers"]
    effort = Effort()
    readers = (_Reader(workload, container, around, notes) for container in containers)
    found = [launch for each in readers if (launch := each.read(effort))]
    if len(found) > 1:
        raise NotImportableError("it runs several vLLM servers in one pod: give each a workload of its own")
    for container in () if found else containers:
        image, command = container.get("image", ""), " ".join(container.get("command", ()))
        if "ServingRuntime" in command:
            raise NotImportableError(f"{command} is not in the input: add it")
        has_gpus = any("gpu" in name or "mig-" in name for name in mapping(container, "resources", "limits"))
        if _is_vllm_image(image) and has_gpus:
            raise NotImportableError(
                f"the container {container['name']} has a vLLM image, but its command shows no `vllm serve`: "
                "if a script starts it, add the script's ConfigMap to the input, or write the command out"
            )
    return found[0] if found else None


def _is_vllm_image(image: str) -> bool:
    return bool(_VLLM_IMAGE.search(image.lower())) and not _NOT_THE_SERVER.search(basename(image))


def _aliases_in(text: str) -> int:
    return sum(isinstance(each, yaml.AliasEvent) for each in yaml.parse(text, yaml.CSafeLoader))


def _entry_point(image: str, args: Sequence[str]) -> list[str]:
    """What the image runs, as far as its name and its arguments tell."""
    text = " ".join(args)
    if not args or server_args(text.split()) is not None or _PROGRAM.fullmatch(basename(args[0])):
        return ["sh"] * text.startswith("-c ")
    if not (_is_vllm_image(image) or (_ONLY_VLLMS.search(text) and not _NOT_THE_SERVER.search(image))):
        return []
    return ["vllm"] if args[0] == "serve" else ["vllm", "serve"]


class _Reader:
    def __init__(self, workload: Workload, container: Object, around: Surroundings, notes: Notes) -> None:
        self._workload, self._container, self._around, self._notes = workload, container, around, notes
        self._unset: list[str] = []

    def read(self, effort: Effort) -> Launch | None:
        variables = self._variables(effort)
        command, args = (
            [variables.expanded(word) for word in self._container.get(key, ())] for key in ("command", "args")
        )
        image = self._container.get("image", "")
        if _KSERVE_SERVER in " ".join(command or [image]):
            return self._kserve_server([*command, *args], variables)
        command = command or _entry_point(image, args)
        servers, others = [], []
        for each in self._commands(Command([*command, *args], {}), variables, 0):
            if (found := server_args(each.words)) is None:
                others.append(each.words[0])
            elif "--headless" not in found:
                servers.append((found, each.exported))
        if not servers:
            return None
        if any(each != servers[0] for each in servers):
            raise NotImportableError("its script starts vLLM in several ways: keep the one that serves")
        self._note_the_script(others)
        found, exported = servers[0]
        self._notes.secrets |= {value for name, value in exported.items() if is_credential(name)}
        return Launch(self._container, *self._options(found), variables, exported)

    def _note_the_script(self, programs: Sequence[str]) -> None:
        named = dict.fromkeys(basename(each) if is_known(each) else sources(each) for each in programs)
        if any(_RAY.fullmatch(each) for each in named):
            self._notes.add(
                NoteKind.CHANGED, "Ray is not started: vLLM joins a replica's GPUs and nodes itself"
            )
        if rest := [each for each in named if each not in _WITHOUT_EFFECT and not _RAY.fullmatch(each)]:
            self._notes.add(
                NoteKind.LEFT_OUT,
                f"the script's other commands ({', '.join(rest):.200}): build what they do into the image, "
                "or run them in an init container of podTemplate",
            )
        if self._unset:
            self._notes.add(
                NoteKind.ASSUMED,
                f"{', '.join(dict.fromkeys(self._unset)):.200} is empty, as the manifest does not set it",
            )

    def _config_map(self, name: object) -> Object | None:
        found = self._around.named("ConfigMap", self._workload.namespace, name)
        return None if found is None else mapping(found, "data")

    def _variables(self, effort: Effort) -> Variables:
        variables = Variables(effort=effort)
        if self._workload.kind == "LeaderWorkerSet":
            variables.values = {"LWS_GROUP_SIZE": str(self._workload.nodes), "LWS_WORKER_INDEX": "0"}
            variables.values["LWS_LEADER_ADDRESS"] = reference("LWS_LEADER_ADDRESS")
        for source in self._container.get("envFrom", ()):
            name = at(source, "configMapRef", "name")
            if name is None or (data := self._config_map(name)) is None:
                variables.unread.append(name or str(at(source, "secretRef", "name")))
                continue
            effort.spend(len(data))
            for key, value in data.items():
                name = f"{source.get('prefix', '')}{key}"
                variables.values[name] = reference(name) if is_credential(name) else str(value)
        for each in self._container.get("env", ()):
            name, stored = each["name"], mapping(each, "valueFrom", "configMapKeyRef")
            if "valueFrom" not in each:
                value = variables.expanded(each.get("value", ""))
            else:
                value = str(
                    (self._config_map(stored.get("name")) or {}).get(stored.get("key", ""), reference(name))
                )
            if is_credential(name) and value:
                self._notes.secrets.add(value)
                value = reference(name)
            variables.values[name] = value
        variables.values.setdefault("HOME", "/root")
        return variables

    def _mounted_text(self, path: str) -> str | None:
        """A file's content, if a ConfigMap in the input has it."""
        mount, inside = mount_of(self._container, path) or ({}, "")
        volumes = items(self._workload.template, "spec", "volumes")
        source = next((at(each, "configMap") for each in volumes if each["name"] == mount.get("name")), None)
        key = next((each["key"] for each in items(source, "items") if each["path"] == inside), inside)
        text = (self._config_map(source.get("name")) or {}).get(key) if source else None
        return None if text is None else str(text)

    def _commands(
        self, command: Command, variables: Variables, depth: int, parameters: Sequence[str] = ()
    ) -> Iterator[Command]:
        """The programs that it comes to, through shells, `eval` and mounted scripts."""
        words, exported = list(command.words), dict(command.exported)
        variables.effort.spend(len(exported) + len(self._container.get("volumeMounts", ())))
        while words and (
            basename(words[0]) in ("exec", "env", "nohup", "tini", "dumb-init", "--")
            or re.match(r"\w+=", words[0])
        ):
            name, is_assignment, value = words.pop(0).partition("=")
            exported |= {name: value} if is_assignment else {}
        if not words:
            return
        text: str | None
        if basename(words[0]) in _SHELLS:
            start = next(
                (i for i, each in enumerate(words) if i and each[:1] != "-" and each != "pipefail"),
                len(words),
            )
            is_inline = any(re.fullmatch(r"-[a-z]*c[a-z]*", each) for each in words[1:start])
            words = words[start:] or words
            text, parameters = (words[0], words[1:]) if is_inline else (self._mounted_text(words[0]), words)
        elif words[0] == "eval":
            text = " ".join(words[1:])
        else:
            text, parameters = self._mounted_text(words[0]), words
        if text is None or depth >= _DEEPEST_SCRIPT:
            yield Command(words, exported)
            return
        script = Script(text, variables.copy(exported), parameters)
        for each in script.commands():
            if server_args(each.words) is not None:
                self._unset += script.unset
            yield from self._commands(
                Command(each.words, exported | each.exported), script.variables, depth + 1, parameters
            )

    def _options(self, args: Sequence[str]) -> tuple[str, list[Option]]:
        words = []
        for word in args:  # vLLM would refuse a flag and its value in one word, but what is meant is clear
            words += split_args(word) if re.match(r"\s+--|--[^=\s]+\s", word) else [word] * bool(word.strip())
        positional, options = split_options(words)
        self._notes.secrets |= {
            v for each in options if each.name in ("api-key", "hf-token") for v in each.values
        }
        if paths := [value for each in options if each.name == "config" for value in each.values]:
            options = [*self._config(paths[-1]), *(each for each in options if each.name != "config")]
        flagged = [value for each in options if each.name == "model" for value in each.values]
        has_own = (
            positional
            and (is_known(positional[0]) or not flagged)
            and (words[0] == positional[0] or not flagged)
        )
        model = positional.pop(0) if has_own else flagged[-1] if flagged else ""
        for word in positional:
            if is_known(word):
                self._notes.add(NoteKind.LEFT_OUT, "an argument that belongs to no flag")
            else:
                self._notes.add(
                    NoteKind.LEFT_OUT,
                    f"any flags in {sources(word)}, whose value is not in the input: add them to engine.args",
                )
        return model, [each for each in options if each.name != "model"]

    def _config(self, path: str) -> list[Option]:
        if (text := self._mounted_text(path)) is None:
            raise NotImportableError(
                f"its settings are in --config {path if is_known(path) else sources(path)}, which is not in "
                "the input: add the ConfigMap that holds the file, or write the settings as flags"
            )
        try:
            if len(text) > _LONGEST_CONFIG or _aliases_in(text) > _MOST_ALIASES:
                raise NotImportableError(
                    f"--config {path} is too long, or has too many aliases: write the settings as flags"
                )
            config = yaml.safe_load(text)  # as vLLM does
        except (
            yaml.YAMLError,
            RecursionError,
            ValueError,
            LookupError,
            AttributeError,
        ):  # the last, of bad tags
            config = None
        if not isinstance(config, dict):
            raise NotImportableError(f"--config {path} is not a YAML mapping of flags: correct it")
        if off := [str(key) for key, value in config.items() if value is False]:
            self._notes.add(
                NoteKind.ASSUMED,
                f"false has no effect in --config, as in `vllm serve`: to turn off {', '.join(off):.200}, "
                "add the --no- flag to engine.args",
            )
        return split_options(config_args(config))[1]

    def _kserve_server(self, words: Sequence[str], variables: Variables) -> Launch | None:
        """KServe's Hugging Face server embeds vLLM, and takes its flags beside some of its own."""
        options = split_options([each for each in words if each != "-m"])[1]
        if any(each.name == "backend" and each.values == ("huggingface",) for each in options):
            return None
        args = ["--model", KSERVE_FOLDER, "--port", "8080"]
        for each in options:
            if each.name in _KSERVE_FLAGS:
                args += [f"--{_KSERVE_FLAGS[each.name]}", *each.values]
            elif each.name != "backend":
                args += each.words
        self._notes.add(
            NoteKind.CHANGED,
            "vLLM's own image replaces KServe's server, so clients call /v1 in place of /openai/v1",
        )
        return Launch(self._container, *self._options(args), variables, {}, has_vllm_program=False)
