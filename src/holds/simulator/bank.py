"""A bank's side of the day: the camt.053 statement that it would send."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple
from xml.sax.saxutils import escape

from holds.ledger.money import to_major


class Booking(NamedTuple):
    amount: int  # Money in is positive.
    end_to_end_id: str | None = None
    uetr: str | None = None
    batch_id: str | None = None
    reference: str | None = None
    text: str | None = None
    return_reason: str | None = None
    code: str = "ESCT"  # The sub-family: CHRG for a fee.


def statement(
    iban: str, currency: str, number: int, day: date, opening: int, bookings: Sequence[Booking]
) -> Iterator[str]:
    """A camt.053.001.08 file, piece by piece."""
    yield (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08"><BkToCstmrStmt>\n'
        f"<GrpHdr><MsgId>MSG-{number}</MsgId><CreDtTm>{day}T23:00:00Z</CreDtTm></GrpHdr>\n"
        f"<Stmt><Id>STMT-{number}</Id><ElctrncSeqNb>{number}</ElctrncSeqNb>"
        f"<Acct><Id><IBAN>{iban}</IBAN></Id><Ccy>{currency}</Ccy></Acct>\n"
    )
    for code, amount in (("OPBD", opening), ("CLBD", opening + sum(booking.amount for booking in bookings))):
        type = _at("Tp/CdOrPrtry/Cd", code)
        yield f"<Bal>{type}{_amount(amount, currency)}{_at('Dt/Dt', str(day))}</Bal>\n"
    for place, booking in enumerate(bookings, 1):
        yield _entry(booking, currency, day, f"{number}-{place}")
    yield "</Stmt></BkToCstmrStmt></Document>\n"


def _entry(booking: Booking, currency: str, day: date, bank_reference: str) -> str:
    family = "RCDT" if booking.amount > 0 and not booking.return_reason else "ICDT"
    code = "RRTN" if booking.return_reason else booking.code
    end_to_end_id = booking.end_to_end_id or "NOTPROVIDED"
    return (
        f"<Ntry>{_amount(booking.amount, currency)}<Sts><Cd>BOOK</Cd></Sts>"
        f"<BookgDt><Dt>{day}</Dt></BookgDt><ValDt><Dt>{day}</Dt></ValDt><AcctSvcrRef>{bank_reference}</AcctSvcrRef>"
        f"<BkTxCd><Domn><Cd>PMNT</Cd><Fmly><Cd>{family}</Cd><SubFmlyCd>{code}</SubFmlyCd></Fmly></Domn></BkTxCd>"
        f"<NtryDtls>{_at('Btch/PmtInfId', booking.batch_id)}<TxDtls>"
        f"<Refs>{_at('EndToEndId', end_to_end_id)}{_at('UETR', booking.uetr)}</Refs>"
        f"<RmtInf>{_at('Ustrd', booking.text)}{_at('Strd/CdtrRefInf/Ref', booking.reference)}</RmtInf>"
        f"{_at('RtrInf/Rsn/Cd', booking.return_reason)}</TxDtls></NtryDtls></Ntry>\n"
    )


def _amount(amount: int, currency: str) -> str:
    direction = "DBIT" if amount < 0 else "CRDT"
    return f'<Amt Ccy="{currency}">{to_major(abs(amount), currency)}</Amt><CdtDbtInd>{direction}</CdtDbtInd>'


def _at(path: str, text: str | None) -> str:
    if text is None:
        return ""
    text = escape(text)
    for name in reversed(path.split("/")):
        text = f"<{name}>{text}</{name}>"
    return text
