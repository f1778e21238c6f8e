"""The reference at /docs: one page, made from the document, that loads nothing and runs no script."""

import json
import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from holds.api.openapi.operations import JSON
from holds.api.openapi.schemas import PREFIX, Schema

_FOLDER = files("holds.api.openapi")
_STYLE = (_FOLDER / "page.css").read_text("utf-8")

SECURITY_POLICY = (
    f"default-src 'none'; style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}';"
    " img-src data:; frame-ancestors 'none'"
)


def render(document: dict[str, Any]) -> str:
    sections: dict[str, list[dict[str, Any]]] = {tag["name"]: [] for tag in document["tags"]}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            sections[operation["tags"][0]].append(operation | {"method": method.upper(), "path": path})
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"prose": _prose, "kind": _kind, "curl": _curl, "pretty": _pretty}
    template = environment.from_string((_FOLDER / "page.html").read_text("utf-8"))
    return template.render(document, sections=sections, style=Markup(_STYLE), prefix=PREFIX)


def _prose(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _pretty(value: Any) -> str:
    return json.dumps(value, indent=2)


def _kind(schema: Schema) -> Markup:
    """A schema in a few words, with links to the named ones."""
    if "$ref" in schema:
        return Markup('<a href="#schema-{0}">{0}</a>').format(schema["$ref"].removeprefix(PREFIX))
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return Markup(" or ").join(map(_kind, choices))
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return Markup(" or ").join(Markup("<code>{}</code>").format(value) for value in values)
    if schema.get("type") == "array":
        return Markup("list of ") + _kind(schema.get("items") or {})
    if fields := schema.get("properties"):
        members = (Markup("<code>{}</code>: {}").format(name, _kind(field)) for name, field in fields.items())
        return Markup("{{{}}}").format(Markup(", ").join(members))
    return escape(schema.get("format") or schema.get("type") or "any JSON")


def _curl(operation: dict[str, Any]) -> str:
    method = "" if operation["method"] == "GET" else f"-X {operation['method']} "
    lines = [f'curl {method}"$HOLDS_URL{operation["path"]}"']
    if operation["security"]:
        lines.append('-H "Authorization: Bearer $HOLDS_API_KEY"')
    for parameter in operation.get("parameters", ()):
        if parameter["in"] == "header":
            lines.append(f"-H '{parameter['name']}: {parameter['example']}'")
    if content := operation.get("requestBody", {}).get("content"):
        example = content.get(JSON, {}).get("example")
        lines.append("--data-binary @FILE" if example is None else f"-d '{_pretty(example)}'")
    return " \\\n  ".join(lines)
