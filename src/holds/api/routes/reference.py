"""The API's description of itself. It is built when it is first asked for."""

from functools import cache
from typing import Any

import msgspec
from litestar import Litestar, Request, Response, get

from holds.api.openapi import document, page


@cache
def _document(site: Litestar) -> bytes:
    return msgspec.json.encode(document.build(site))


@cache
def _page(site: Litestar) -> str:
    return page.render(msgspec.json.decode(_document(site)))


@get("/openapi.json", needs=None, sync_to_thread=True)
def get_document(request: Request[Any, Any, Any]) -> Response[bytes]:
    """Read this document."""
    return Response(_document(request.app), media_type="application/json")


@get("/docs", needs=None, sync_to_thread=True, gives=["text/html"])
def get_page(request: Request[Any, Any, Any]) -> Response[str]:
    """Read this document as a web page."""
    headers = {"Content-Security-Policy": page.SECURITY_POLICY}
    return Response(_page(request.app), media_type="text/html", headers=headers)


ROUTES = [get_document, get_page]
