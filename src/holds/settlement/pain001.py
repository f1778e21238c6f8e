"""Writes pain.001 payment files. The same order always gives the same bytes."""

import re
from datetime import UTC, date, datetime
from uuid import UUID

from anyascii import anyascii
from lxml import etree
from msgspec import Struct
from schwifty import IBAN

from holds.ledger.money import AMOUNT_MAX, to_major
from holds.profiles import BankDetails, PainVersion

_SEPA_AMOUNT_MAX = 999_999_999_99
_NAME_LENGTH_MAX = 70
_TEXT_LENGTH_MAX = 140
_SAFE = "-A-Za-z0-9/?:().,'+ "
_BIC = re.compile("[A-Z]{6}[A-Z2-9][A-NP-Z0-9]([A-Z0-9]{3})?")  # The narrower form, which both versions take.


class Party(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    iban: str | None = None
    number: str | None = None  # For an account that has no IBAN. A creditor's needs a BIC.
    bic: str | None = None


class Transfer(Struct, frozen=True, kw_only=True):
    uetr: UUID  # Random. Version 03 has no place for it.
    amount: int
    creditor: Party
    text: str


class PaymentOrder(Struct, frozen=True, kw_only=True):
    """The transfers from one account, in one currency, on one day."""

    id: str  # Both the MsgId and the PmtInfId.
    created_at: datetime
    execute_on: date
    currency: str
    debtor: Party
    transfers: tuple[Transfer, ...]


def transliterate(text: str, length_max: int) -> str:
    """Text in the characters that every bank takes. It is cut last, since ß becomes ss."""
    latin = anyascii(text).replace("&", "+").replace('"', "'")
    return " ".join(re.sub(f"[^{_SAFE}]", " ", latin).split())[:length_max].rstrip()


def end_to_end_id(uetr: UUID) -> str:
    """With its hyphens, a UUID would be one character too long."""
    return uetr.hex.upper()


def amount_max(currency: str) -> int:
    return _SEPA_AMOUNT_MAX if currency == "EUR" else AMOUNT_MAX


def can_be_paid(party: Party) -> bool:
    """The IBAN's checksum was tested when the profile was saved."""
    return bool(party.iban or (party.number and _bic(party)))


def write(order: PaymentOrder, version: PainVersion) -> bytes:
    root = etree.Element("Document", xmlns=f"urn:iso:std:iso:20022:tech:xsd:pain.001.001.{version}")
    message = _add(root, "CstmrCdtTrfInitn")
    header = _add(message, "GrpHdr")
    _add(header, "MsgId", order.id)
    _add(header, "CreDtTm", f"{order.created_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}")
    _add_totals(header, order)
    _add(header, "InitgPty/Nm", _name(order.debtor))
    _add_batch(message, order, version)
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


def party_of(profile: BankDetails) -> Party:
    iban, number = (text and _compact(text) for text in (profile.iban, profile.number))
    return Party(name=profile.name or profile.id, iban=iban, number=number, bic=profile.bic)


def _compact(text: str) -> str:
    return "".join(text.split()).upper()


def _bic(party: Party) -> str | None:
    bic = _compact(party.bic or "")
    return bic if _BIC.fullmatch(bic) else None


def _name(party: Party) -> str:
    return transliterate(party.name, _NAME_LENGTH_MAX) or "NOTPROVIDED"


def _is_sepa(debtor: Party, creditor: Party, currency: str) -> bool:
    return currency == "EUR" and all(
        party.iban and IBAN(party.iban, allow_invalid=True).in_sepa_zone for party in (debtor, creditor)
    )


def _add(parent: etree._Element, path: str, text: str | None = None) -> etree._Element:
    for name in path.split("/"):
        parent = etree.SubElement(parent, name)
    parent.text = text
    return parent


def _add_totals(parent: etree._Element, order: PaymentOrder) -> None:
    _add(parent, "NbOfTxs", str(len(order.transfers)))
    _add(parent, "CtrlSum", str(to_major(sum(each.amount for each in order.transfers), order.currency)))


def _add_batch(message: etree._Element, order: PaymentOrder, version: PainVersion) -> None:
    # Banks expect the SEPA codes on the batch. They go on each transfer only if some are outside SEPA.
    sepa = [_is_sepa(order.debtor, transfer.creditor, order.currency) for transfer in order.transfers]
    is_all_sepa = all(sepa)
    batch = _add(message, "PmtInf")
    _add(batch, "PmtInfId", order.id)
    _add(batch, "PmtMtd", "TRF")
    _add(batch, "BtchBookg", "false")  # One statement entry for each transfer, if the bank will.
    _add_totals(batch, order)
    if is_all_sepa:
        _add(batch, "PmtTpInf/SvcLvl/Cd", "SEPA")
    _add(batch, "ReqdExctnDt/Dt" if version == "09" else "ReqdExctnDt", order.execute_on.isoformat())
    _add_party(batch, "Dbtr", order.debtor)
    if bic := _bic(order.debtor):
        _add_bank(batch, "DbtrAgt", bic, version)
    else:
        _add(batch, "DbtrAgt/FinInstnId/Othr/Id", "NOTPROVIDED")
    if is_all_sepa:
        _add(batch, "ChrgBr", "SLEV")
    for transfer, is_sepa in zip(order.transfers, sepa, strict=True):
        _add_transfer(batch, transfer, order.currency, version, mark_sepa=is_sepa and not is_all_sepa)


def _add_transfer(
    batch: etree._Element, transfer: Transfer, currency: str, version: PainVersion, mark_sepa: bool
) -> None:
    element = _add(batch, "CdtTrfTxInf")
    ids = _add(element, "PmtId")
    _add(ids, "EndToEndId", end_to_end_id(transfer.uetr))
    if version == "09":
        _add(ids, "UETR", str(transfer.uetr))
    if mark_sepa:
        _add(element, "PmtTpInf/SvcLvl/Cd", "SEPA")
    _add(element, "Amt/InstdAmt", str(to_major(transfer.amount, currency))).set("Ccy", currency)
    if mark_sepa:
        _add(element, "ChrgBr", "SLEV")
    if bic := _bic(transfer.creditor):
        _add_bank(element, "CdtrAgt", bic, version)
    _add_party(element, "Cdtr", transfer.creditor)
    if text := transliterate(transfer.text, _TEXT_LENGTH_MAX):
        _add(element, "RmtInf/Ustrd", text)


def _add_party(parent: etree._Element, role: str, party: Party) -> None:
    _add(parent, f"{role}/Nm", _name(party))
    if party.iban:
        _add(parent, f"{role}Acct/Id/IBAN", party.iban)
    elif party.number:
        _add(parent, f"{role}Acct/Id/Othr/Id", party.number)


def _add_bank(parent: etree._Element, role: str, bic: str, version: PainVersion) -> None:
    _add(parent, f"{role}/FinInstnId/{'BICFI' if version == '09' else 'BIC'}", bic)
