"""The audit log."""

from litestar import get

from holds.access.scopes import Scope
from holds.api.routes.common import Paging
from holds.fields import Reference, Time, in_utc
from holds.node import Node
from holds.queries.audit import AuditEntry, list_audit
from holds.queries.paging import Page


class AuditFilter(Paging):
    actor: Reference | None = None
    action: Reference | None = None
    subject: Reference | None = None
    since: Time | None = None
    until: Time | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.since, self.until = in_utc(self.since, "since"), in_utc(self.until, "until")


@get("/audit", needs=Scope.ADMIN)
async def get_audit(node: Node, query: AuditFilter) -> Page[AuditEntry]:
    """List the audit log.

    Oldest first. `subject` matches the start of the subject. `since` and `until` apply to `recorded_at`.
    """
    await node.audit.flush()  # So that a caller sees what it has just done through this process.
    async with node.pool.acquire() as db:
        return await list_audit(
            db, query.window, query.actor, query.action, query.subject, query.since, query.until
        )


ROUTES = [get_audit]
