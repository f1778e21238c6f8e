"""Whether this node can take writes."""

from litestar import get

from holds.node import Node
from holds.outcomes import Code, Refusal


@get("/health", needs=None, refusals=[Code.UNAVAILABLE])
async def health(node: Node) -> dict[str, str]:
    """Check that this node can take writes."""
    if node.engine.obstacle:
        raise Refusal(Code.UNAVAILABLE, node.engine.obstacle)
    return {"status": "ok", "processor_mode": "live" if node.live else "test"}
