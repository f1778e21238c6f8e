"""JSON Schemas, and examples that fit them, from the structs that requests and answers are made of."""

import re
from typing import Any

import msgspec

from holds.api.openapi import glossary

Schema = dict[str, Any]

PREFIX = "#/components/schemas/"
_NULL = {"type": "null"}
_BY_FORMAT = {"date-time": "2024-07-01T12:00:00Z", "date": "2024-07-01"}
_BY_TYPE: dict[str, Any] = {"string": "text", "integer": 0, "number": 0, "boolean": False}
_PYTHON_TYPES: dict[str, type] = {"string": str, "integer": int, "boolean": bool, "array": list}


class Schemas:
    """Collects the named schemas, which become the document's components."""

    def __init__(self) -> None:
        self.named: dict[str, Schema] = {}

    def of(self, type: Any) -> Schema:
        """The schema of a type, or a reference to it. A schema stands for itself."""
        if isinstance(type, dict):
            return type
        (schema,), parts = msgspec.json.schema_components([type], ref_template=PREFIX + "{name}")
        # Structs in different modules may share a name. The later one is numbered.
        names = {name: _public(name) for name in parts}
        for name in sorted(parts, key=lambda name: str(parts[name]).count("$ref")):
            number = 1
            while self.named.get(names[name], part := _described(name, parts[name], names)) != part:
                number += 1
                names[name] = f"{_public(name)}{number}"
            self.named[names[name]] = part
        tidied: Schema = _tidy(schema, names)
        return tidied

    def add(self, name: str, schema: Schema) -> Schema:
        self.named[name] = schema
        return {"$ref": PREFIX + name}

    def resolve(self, schema: Schema) -> Schema:
        return self.named[schema["$ref"].removeprefix(PREFIX)] if "$ref" in schema else schema

    def merge_patch(self, schema: Schema) -> Schema:
        """RFC 7396: any field may be left out, and null resets one."""
        whole = self.resolve(schema)
        fields = {
            name: {"anyOf": [self._patch_value(field), _NULL], "description": field.get("description", "")}
            for name, field in whole["properties"].items()
        }
        name = whole["title"] + "Patch"
        return self.add(name, whole | {"title": name, "properties": fields, "required": []})

    def _patch_value(self, field: Schema) -> Schema:
        value = without_null(field)
        if "properties" in self.resolve(value):
            return self.merge_patch(value)
        return {key: item for key, item in value.items() if key not in ("default", "description")}

    def example(self, schema: Schema, wanted: Any = None, within: tuple[str, ...] = ()) -> Any:
        """A value that fits. `wanted` is taken if it is of the right type."""
        if "examples" in schema:
            return schema["examples"][0]
        if "$ref" in schema:
            seen = schema["$ref"] in within
            return None if seen else self.example(self.resolve(schema), wanted, (*within, schema["$ref"]))
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return None if wanted is None and _NULL in choices else self.example(choices[0], wanted, within)
        if "enum" in schema:
            return wanted if wanted in schema["enum"] else schema.get("default", schema["enum"][0])
        kind = schema.get("type")
        if "properties" in schema:
            title = schema.get("title", "")
            return {
                name: self.example(field, glossary.field(title, name)[1], within)
                for name, field in schema["properties"].items()
            }
        if type(wanted) is _PYTHON_TYPES.get(kind or "") and re.search(
            schema.get("pattern", ""), str(wanted)
        ):
            return wanted
        if kind == "array":
            items = schema.get("prefixItems") or [schema.get("items", {})]
            return [self.example(item, None, within) for item in items]
        if "default" in schema:
            return schema["default"]
        return (
            _BY_FORMAT.get(schema.get("format", "")) or schema.get("minimum") or _BY_TYPE.get(kind or "", {})
        )


def without_null(field: Schema) -> Schema:
    """An optional field's schema for when it is given."""
    choices = [choice for choice in field.get("anyOf", ()) if choice != _NULL]
    if not choices:
        return field
    rest = {key: value for key, value in field.items() if key != "anyOf" and value is not None}
    return {**rest, **(choices[0] if len(choices) == 1 else {"anyOf": choices})}


def _public(name: str) -> str:
    """`Page_HoldView_` is HoldPage."""
    words = [word for word in re.split(r"[_.]", name) if word[:1].isupper()] or [name]
    return "".join(word.removesuffix("View") for word in reversed(words))


def _described(name: str, schema: Schema, names: dict[str, str]) -> Schema:
    described: Schema = _tidy(schema, names) | {"title": names[name]}
    for field, value in described.get("properties", {}).items():
        if text := glossary.field(names[name], field)[0]:
            value.setdefault("description", text)
    if "amount" in described.get("properties", {}) and described.get("additionalProperties") is False:
        # In a request, an amount may be left out but never null.
        described["properties"]["amount"] = without_null(described["properties"]["amount"])
    return described


def _tidy(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, list):
        return [_tidy(item, names) for item in value]
    if isinstance(value, dict):
        return {key: _tidy(item, names) for key, item in value.items()}
    if isinstance(value, str) and value.startswith(PREFIX):
        return PREFIX + names[value.removeprefix(PREFIX)]
    if isinstance(value, str):
        return str(value).removesuffix(r"(?!\n)")  # Only Python's `$` needs this.
    return value
