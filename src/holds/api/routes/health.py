"""Whether this node can take writes."""

from litestar import get

from holds.node import Node
from holds.outcomes import Code, Refusal


@get("/health", needs=None)
async def health(node: Node) -> dict[str, str]:
    if node.engine.obstacle:
        raise Refusal(Code.UNAVAILABLE, node.engine.obstacle)
    return {"status": "ok"}
