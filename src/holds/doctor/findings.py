"""What a check finds."""

from typing import Literal

from msgspec import Struct


class Finding(Struct):
    check: str
    level: Literal["ok", "warning", "failure"]
    detail: str
    advice: str | None = None


def ok(check: str, detail: str) -> Finding:
    return Finding(check, "ok", detail)


def warning(check: str, detail: str, advice: str) -> Finding:
    """The service works, but not as well or as safely as it should."""
    return Finding(check, "warning", detail, advice)


def failure(check: str, detail: str, advice: str) -> Finding:
    """The service cannot start, cannot take writes, or has lost one of its guarantees."""
    return Finding(check, "failure", detail, advice)
