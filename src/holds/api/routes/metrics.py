"""The figures for Prometheus."""

from litestar import Response, get

from holds.access.scopes import Scope
from holds.metrics.exposition import exposition
from holds.node import Node


@get("/metrics", needs=Scope.READ, gives=["text/plain"])
async def metrics(node: Node) -> Response[bytes]:
    """Read the metrics, in Prometheus's format."""
    return Response(await exposition(node), media_type="text/plain; version=0.0.4")
