"""Reads a submitted form, once it is sure that one of our own pages sent it."""

import asyncio
import hmac
from email.parser import HeaderParser
from typing import Any
from urllib.parse import parse_qsl

from litestar import Request
from msgspec import Struct

from holds.console.sessions import csrf_token
from holds.outcomes import Code, Refusal
from holds.parsing import invalid

FORM_BYTES_MAX = 16_384
PARTS_MAX = 100


class Upload(Struct):
    name: str
    content: bytes


class Form(Struct):
    fields: dict[str, str]
    uploads: dict[str, Upload] = {}


async def read_form(request: Request[Any, Any, Any], cookie: str, upload_bytes_max: int = 0) -> Form:
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise Refusal(Code.FORBIDDEN, "This form was sent from another site.")
    body, limit = bytearray(), FORM_BYTES_MAX + upload_bytes_max
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            size = upload_bytes_max or FORM_BYTES_MAX
            raise Refusal(Code.TOO_LARGE, f"This form can take no more than {size:,} bytes.")
    if upload_bytes_max:
        form = await asyncio.to_thread(_multipart, request.content_type[1].get("boundary", ""), body)
    else:
        form = Form(dict(parse_qsl(body.decode(errors="replace"))))
    given = form.fields.pop("csrf", "")
    if not (cookie and hmac.compare_digest(given.encode(), csrf_token(cookie).encode())):
        raise Refusal(Code.FORBIDDEN, "This form has expired. Go back, reload the page, and send it again.")
    form.fields = {name: plain(value) for name, value in form.fields.items()}
    return form


def plain(text: str) -> str:
    if "\0" in text:
        raise invalid("Text cannot hold a NUL character.")
    return text.strip()


def _multipart(boundary: str, body: bytearray) -> Form:
    # Litestar's own parser trims dashes from the end of a file, and a bank may end one with "12.50-".
    form = Form({})
    for part in (b"\r\n" + body).split(f"\r\n--{boundary}".encode(), PARTS_MAX)[1:-1]:
        head, _, content = part.partition(b"\r\n\r\n")
        headers = HeaderParser().parsestr(head[:FORM_BYTES_MAX].decode(errors="replace").lstrip())
        field = str(headers.get_param("name", header="content-disposition"))
        if (name := headers.get_filename()) is None:
            form.fields[field] = content[:FORM_BYTES_MAX].decode(errors="replace")
        elif name:
            form.uploads[field] = Upload(plain(name)[:255], content)
    return form
