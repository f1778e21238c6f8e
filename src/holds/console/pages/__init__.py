"""The pages that need a log-in."""

from typing import Any

from holds.console.pages import (
    accounts,
    audit,
    confirming,
    dashboard,
    exceptions,
    inbox,
    login,
    network,
    payments,
    reconciliation,
    search,
    settlement,
)

_SUBJECTS = (
    accounts,
    audit,
    confirming,
    dashboard,
    exceptions,
    inbox,
    network,
    payments,
    reconciliation,
    search,
    settlement,
)

ROUTES: list[Any] = [login.log_out, *(route for subject in _SUBJECTS for route in subject.ROUTES)]
