"""Archives the audit log, if HOLDS_AUDIT_ARCHIVE names a folder. Without one, all of it stays in place."""

import logging
from pathlib import Path

from holds.access.archive import archive
from holds.node import Node

log = logging.getLogger(__name__)


async def archive_audit_log(node: Node) -> bool:
    if folder := node.settings.text("AUDIT_ARCHIVE"):
        for name in (await archive(node.pool, Path(folder), "archiver")).kept:
            log.error("%s is missing or has changed, so its month stays in the database.", name)
    return False
