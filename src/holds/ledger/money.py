"""Currencies, and amounts as whole numbers of their minor units."""

from decimal import Decimal
from fractions import Fraction

from iso4217 import Currency

AMOUNT_MAX = 10**15
BALANCE_MAX = 2**53 - 1  # The largest integer that every JSON reader keeps exact.

# Decimals by ISO 4217 code. Metals and test codes have no minor unit, so they cannot be kept.
EXPONENTS: dict[str, int] = {
    currency.code: currency.exponent for currency in Currency if currency.exponent is not None
} | {"XCG": 2, "ZWG": 2}  # Newer than the library's list.


def to_minor(amount: Decimal, currency: str) -> int:
    """Converts major units to minor units, exactly or not at all."""
    if currency not in EXPONENTS:
        raise ValueError(f"{currency!r} is not an ISO 4217 currency")
    # The exponent is checked first because 1e999999999 is short to write and slow to expand.
    if not amount.is_finite() or (amount and abs(amount.adjusted()) > 20):
        raise ValueError(f"{amount} is out of range")
    numerator, denominator = amount.as_integer_ratio()
    minor: int
    minor, rest = divmod(numerator * 10 ** EXPONENTS[currency], denominator)
    if rest:
        raise ValueError(f"{amount} has more decimals than {currency}'s {EXPONENTS[currency]}")
    return minor


def to_major(amount: int, currency: str) -> Decimal:
    """Converts minor units to major units, with all of the currency's decimals."""
    return Decimal(amount).scaleb(-EXPONENTS[currency])


def exchange(amount: int, source: str, destination: str, rate: Decimal) -> int:
    """Converts minor units at a rate of major units for major units, rounding half to even."""
    scale = Fraction(10) ** (EXPONENTS[destination] - EXPONENTS[source])
    return round(amount * Fraction(rate) * scale)
