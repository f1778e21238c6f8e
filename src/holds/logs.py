"""Log lines as JSON, each with the id of the request that it was written for."""

import logging
import re
import secrets
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from holds.redaction import Redactor
from holds.settings import Settings

_CALLERS_ID = re.compile(rb"[A-Za-z0-9_.:=-]{1,128}")


class Call(Struct, gc=False):
    """The request that is being served, and what it is to be counted as."""

    scope: Any
    started: float
    source: str = "api"  # Or "console", or a processor's name.
    operation: str = "other"
    result: str = "ok"  # Or "replayed", or an error's code.
    detail: str | None = None  # What was wrong, if the answer has no room to say.
    _id: str | None = None

    @property
    def id(self) -> str:
        """The caller's X-Request-Id, or one of ours. It is made on first use: most requests need none."""
        if self._id is None:
            given = dict(self.scope["headers"]).get(b"x-request-id", b"")
            self._id = given.decode() if _CALLERS_ID.fullmatch(given) else secrets.token_hex(12)
        return self._id


current_call: ContextVar[Call] = ContextVar("current_call")


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._redact = Redactor(Settings())

    def format(self, record: logging.LogRecord) -> str:
        return self._redact(super().format(record))


class JsonFormatter(TextFormatter):
    """A record's `fields`, given in `extra`, become members of its line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if call := current_call.get(None):
            line["request_id"] = call.id
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        line |= {name: self._redact(value) for name, value in line.items() if isinstance(value, str)}
        return msgspec.json.encode(line).decode()


def configuration(settings: Settings) -> dict[str, Any]:
    """For logging.config.dictConfig."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {
            "json": {"()": "holds.logs.JsonFormatter"},
            "text": {"()": "holds.logs.TextFormatter"},
        },
        "handlers": {
            "stderr": {
                "class": "logging.StreamHandler",
                "formatter": settings.choice("LOG_FORMAT", "json", "text"),
            }
        },
        "root": {"handlers": ["stderr"], "level": "INFO"},
    }
