"""Reads a submitted form, once it is sure that one of our own pages sent it."""

import asyncio
import hmac
from email.parser import BytesParser
from typing import Any
from urllib.parse import parse_qsl

from litestar import Request
from msgspec import Struct

from holds.console.sessions import csrf_token
from holds.outcomes import Code, Refusal
from holds.parsing import invalid

FORM_BYTES_MAX = 16_384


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
        form = await asyncio.to_thread(_multipart, request.headers.get("content-type", ""), bytes(body))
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


def _multipart(content_type: str, body: bytes) -> Form:
    # Litestar's own parser trims dashes from the end of a file, and a bank may end one with "12.50-".
    message = BytesParser().parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
    form = Form({})
    for part in message.walk():
        content = part.get_payload(decode=True)
        if not isinstance(content, bytes):
            continue
        field = str(part.get_param("name", header="content-disposition"))
        if (name := part.get_filename()) is None:
            form.fields[field] = content.decode(errors="replace")
        elif name:
            form.uploads[field] = Upload(plain(name)[:255], content)
    return form
