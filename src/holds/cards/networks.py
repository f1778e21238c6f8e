"""How long a hold lasts when its caller does not say."""

from holds.commands import HoldCommand

_DAY_S = 86_400
_TRAVEL_MCCS = frozenset(map(str, (*range(3351, 4000), 4411, 7011, 7512, 7513)))


def lifetime_s(command: HoldCommand, mcc: str | None) -> int:
    if command.provisional:
        return 4 * _DAY_S  # Past the time in which the processor retries its confirmation.
    if command.processor:
        return 35 * _DAY_S  # Only a backstop: the processor says when the hold expires.
    return (31 if mcc in _TRAVEL_MCCS else 7) * _DAY_S
