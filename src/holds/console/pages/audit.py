"""The audit log."""

from typing import Any

import msgspec
from litestar import get

from holds.access.scopes import Scope
from holds.console.rendering import Answer
from holds.console.visit import Visit
from holds.queries.audit import AuditEntry, list_audit


@get("/audit")
async def audit(visit: Visit) -> Answer:
    visit.caller.require(Scope.ADMIN)
    actor, show = visit.text("actor"), visit.choice("show", "changes", "all")
    async with visit.node.pool.acquire() as db:
        page = await list_audit(db, visit.window, actor, reads=show == "all")
    return visit.page("audit", actor=actor, show=show, page=page, details=_details)


def _details(entry: AuditEntry) -> dict[str, Any]:
    return msgspec.json.decode(entry.detail or b"{}", type=dict[str, Any])


ROUTES = [audit]
