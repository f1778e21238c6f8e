"""Templates and static files, and the headers that every answer of the console carries."""

from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from litestar import Response

from holds.console import formats
from holds.console.actions import ACTIONS

Answer = Response[bytes]

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

STATIC = {file.name: file.read_bytes() for file in (files("holds.console") / "static").iterdir()}
_VERSIONS = {name: sha256(content).hexdigest()[:10] for name, content in STATIC.items()}

_templates = Environment(
    loader=PackageLoader("holds.console"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(formats.FILTERS)
_templates.globals.update(
    url=formats.url, actions=ACTIONS, static=lambda name: formats.url("static", name, v=_VERSIONS[name])
)
_templates.globals["ui"] = _templates.get_template("parts.html").module


def render(template: str, status_code: int = 200, /, **values: Any) -> Answer:
    page = _templates.get_template(f"{template}.html").render(values)
    return Response(page.encode(), status_code=status_code, media_type="text/html", headers=HEADERS)


def redirect(location: str) -> Answer:
    return Response(b"", status_code=303, media_type="text/plain", headers=HEADERS | {"Location": location})


def attachment(content: bytes, name: str, media_type: str) -> Answer:
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, status_code=200, media_type=media_type, headers=HEADERS | disposition)
