"""Writes the files that are generated from the models: `python tools/generate_crds.py`."""

from collections.abc import Iterator
from pathlib import Path

from plimsoll.api.base import Object
from plimsoll.api.crds import custom_resource_definitions
from plimsoll.cli.schema import schema_text
from plimsoll.manifests.kubectl_yaml import as_yaml

_NOTICE = "Generated from operator/plimsoll/api by `make crds`. Do not edit."


def generated_files() -> dict[str, str]:
    """Each file's path from the repository's root, and its text."""
    definitions = custom_resource_definitions()
    files = {
        f"crds/{definition['spec']['names']['plural']}.yaml": f"# {_NOTICE}\n{as_yaml(definition)}"
        for definition in definitions
    }
    kinds = [definition["spec"]["names"]["kind"] for definition in definitions]
    files |= {f"schemas/{(kind or 'plimsoll').lower()}.json": schema_text(kind) for kind in (None, *kinds)}
    return files | {"docs/resources.md": "\n".join(_reference(definitions))}


def _reference(definitions: list[Object]) -> Iterator[str]:
    yield f"# Resources\n\n<!-- {_NOTICE} -->\n"
    for definition in definitions:
        schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        yield f"## {definition['spec']['names']['kind']}\n\n{schema['description']}\n"
        for section in sorted(schema["properties"].keys() & {"spec", "status"}):
            yield f"| Field of `{section}` | Type | Meaning |\n|-|-|-|"
            yield from _rows(schema["properties"][section], "")
            yield ""


def _rows(schema: Object, prefix: str) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        kind = ", ".join(map(str, field.get("enum", ()))) or field.get("type", "count")
        required = ", required" if name in schema.get("required", ()) else ""
        yield f"| `{prefix}{name}` | {kind}{required} | {field['description']} |"
        yield from _rows(field.get("items", field), f"{prefix}{name}{'[]' if 'items' in field else ''}.")


if __name__ == "__main__":
    for path, text in generated_files().items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(text, encoding="utf-8")
