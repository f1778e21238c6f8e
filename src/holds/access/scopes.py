"""What a caller may do. No scope implies another."""

from enum import StrEnum

from msgspec import Struct

from holds.commands import Request
from holds.outcomes import Code, Refusal
from holds.parsing import HOLD_ACTIONS


class Scope(StrEnum):
    READ = "read"
    AUTHORIZE = "authorize"  # Holds, and all that happens to them.
    MOVE_MONEY = "move_money"  # Deposits, withdrawals, transfers, exchanges, journals and reversals.
    FORCE = "force"  # `force: true`, besides the command's own scope.
    OPERATE = "operate"  # Accounts, cards, the inbox, settlement and reconciliation.
    ADMIN = "admin"  # Where money and data are sent, and the audit log.


OPERATION_SCOPES = (
    dict.fromkeys(("authorize", *HOLD_ACTIONS), Scope.AUTHORIZE)
    | dict.fromkeys(("deposit", "withdraw", "transfer", "exchange", "journal", "reverse"), Scope.MOVE_MONEY)
    | dict.fromkeys(("create_account", "create_card", "reassign"), Scope.OPERATE)
)


class Caller(Struct, frozen=True):
    actor: str  # Stored on every row that the caller makes.
    scopes: frozenset[Scope]

    def require(self, scope: Scope) -> None:
        if scope not in self.scopes:
            raise Refusal(Code.FORBIDDEN, f"This key lacks the scope `{scope}`.")

    def permit(self, op: str, request: Request) -> Request:
        """Refuses a command that the caller may not give."""
        self.require(OPERATION_SCOPES.get(op, Scope.ADMIN))
        if getattr(request.command, "force", False):
            self.require(Scope.FORCE)
        return request
