"""What the API promises, as plain counters. It shares no code with the engine.

Each method returns the code of its refusal, or None. A time is any number that sorts as the times do.
"""

from dataclasses import dataclass, field


@dataclass
class Account:
    credit_limit: int = 0
    status: str = "active"
    cash: int = 0  # All that did not move through a hold.
    holds: list = field(default_factory=list)

    @property
    def posted(self):
        return self.cash - sum(hold.spent for hold in self.holds)

    @property
    def held(self):
        return sum(hold.held for hold in self.holds)

    @property
    def spendable(self):
        return self.posted - self.held + self.credit_limit

    def objection(self, debit=None):
        """To an ordinary command, which may be a debit."""
        if self.status == "closed":
            return "account_closed"
        if debit is None:
            return None
        if self.status == "frozen":
            return "account_frozen"
        return "insufficient_funds" if debit > max(self.spendable, 0) else None

    def set_status(self, status):
        if status == "closed" != self.status and (self.posted or self.held):
            return "account_in_use"
        self.status = status
        return None


def move(source, destination, amount, force):
    """An end that is None is outside the programme's customers."""
    code = (source and source.objection(amount)) or (destination and destination.objection())
    if code and not force:
        return code
    for account, change in ((source, -amount), (destination, amount)):
        if account:
            account.cash += change
    return None


@dataclass
class Hold:
    account: Account
    known: bool = False
    decided: bool = False  # Whether its authorisation has been seen.
    first: int = 0
    refused: bool = False
    totals: list = field(default_factory=list)  # (time, amount) of confirmations and adjustments.
    adjusted_at: float = float("-inf")
    changes: list = field(default_factory=list)  # (time, amount) of increments and, negative, partial voids.
    captured: int = 0
    refunded: int = 0
    credits: dict = field(default_factory=dict)  # By dispute.
    finished: bool = False
    fully_voided: bool = False
    expired: bool = False

    def _standing(self):
        return [amount for time, amount in self.changes if time >= self.adjusted_at]

    @property
    def authorized(self):
        total = max(self.totals)[1] if self.totals else self.first
        return total + sum(amount for amount in self._standing() if amount > 0)

    @property
    def remaining(self):
        """Before the floor of zero, and as if it were not closed."""
        return self.authorized + sum(amount for amount in self._standing() if amount < 0) - self.captured

    @property
    def declined(self):
        return self.refused and not self.totals and not self.authorized

    @property
    def closed(self):
        return self.finished or self.fully_voided or self.expired or self.declined

    @property
    def held(self):
        return 0 if self.closed else max(0, self.remaining)

    @property
    def spent(self):
        return self.captured - self.refunded - sum(self.credits.values())

    @property
    def status(self):
        if self.held:
            return "open"
        if self.captured:
            return "captured"
        if self.declined:
            return "declined"
        return "expired" if self.expired and self.remaining > 0 and not self.fully_voided else "voided"

    def authorize(self, amount, force, time, expired=False, allow_partial=False):
        if self.decided and not force:
            return "already_exists"
        code = None
        if force:
            self.totals.append((time, amount))
        else:
            need = amount
            if self.known:  # Forced commands came first, and have taken their part already.
                held, self.first, self.expired = self.held, amount, expired
                need, self.first, self.expired = max(0, self.held - held), 0, False
            elif allow_partial and 0 < self.account.spendable < amount:
                amount = need = self.account.spendable
            code = self.account.objection(need)
            self.first, self.refused = (0, True) if code else (amount, False)
        self.known = self.decided = True
        self.expired |= expired
        return code

    def _change(self, force, objection):
        if force:
            self.known = True
            return None
        if not self.known:
            return "not_found"
        return "hold_closed" if self.closed else objection

    def increment(self, amount, force, time):
        need = max(0, self.remaining + amount) - self.held
        if not (code := self._change(force, self.account.objection(need))):
            self.changes.append((time, amount))
        return code

    def adjust(self, total, force, time):
        need = max(0, total - self.captured) - self.held
        if not (code := self._change(force, self.account.objection(need if need > 0 else None))):
            self.totals.append((time, total))
            self.adjusted_at = max(self.adjusted_at, time)
        return code

    def capture(self, amount, force, time, final):
        amount = amount or self.held
        objection = self.account.objection() if 0 < amount <= self.held else "exceeds_hold"
        if not (code := self._change(force, objection)):
            self.captured += amount
            self.finished |= final
        return code

    def void(self, amount, force, time):
        objection = "exceeds_hold" if amount and amount > self.held else self.account.objection()
        if code := self._change(force, objection):
            return code
        if amount:
            self.changes.append((time, -amount))
        else:
            self.fully_voided = True
        return None

    def _give_back(self, amount, force):
        if force:
            self.known = True
            return None
        if not self.known:
            return "not_found"
        return self.account.objection() if 0 < amount <= self.spent else "exceeds_captured"

    def refund(self, amount, force, time):
        amount = amount or self.spent
        if not (code := self._give_back(amount, force)):
            self.refunded += amount
        return code

    def chargeback(self, amount, force, time, dispute):
        if dispute in self.credits:
            return None if force else self.account.objection()
        if not (code := self._give_back(amount, force)):
            self.credits[dispute] = amount
        return code
