"""The words that banks use in CSV files. Letter case, accents and punctuation do not count."""

from .table import Layout, simplify

LAYOUT = Layout(
    headings={
        "date": "booking date, book date, booked on, booked, posting date, posted date, post date, posted, "
        "entry date, completed date, date, transaction date, txn date, buchungstag, buchungsdatum, buchung, "
        "boekdatum, datum, date comptable, date operation, date d'operation, fecha, data contabile, data",
        "value_date": "value date, valuta datum, wertstellung, wert, rentedatum, date valeur, "
        "date de valeur, fecha valor, data valuta",
        "amount": "amount, transaction amount, betrag, umsatz, bedrag, montant, importe, importo",
        "debit": "debit, debits, debit amount, money out, paid out, out, withdrawal, withdrawals, "
        "withdrawal amount, soll, belastung, lastschrift, af, cargo, addebiti",
        "credit": "credit, credits, credit amount, money in, paid in, in, deposit, deposits, "
        "deposit amount, haben, gutschrift, bij, abono, accrediti",
        "direction": "debit/credit, credit/debit, dr/cr, cr/dr, d/c, c/d, CdtDbtInd, direction, sign, "
        "credit debit indicator, debit credit indicator, soll/haben, s/h, af bij, sens",
        "currency": "currency, currency code, ccy, währung, waehrung, munt, devise, moneda, divisa",
        "balance": "balance, running balance, running bal, balance after, closing balance, saldo, "
        "kontostand, saldo nach buchung, saldo na mutatie, saldo na trn, solde",
        "account": "account iban, own iban, account, account number, account no, auftragskonto, "
        "iban auftragskonto, rekening, iban/bban",
        "iban": "iban",
        "status": "status, state",
        "info": "info",
        "type": "type, transaction type, buchungstext, umsatztyp, mutatiesoort",
        "uetr": "uetr",
        "end_to_end_id": "end to end id, end to end reference, end to end, e2e id, e2e, eref, "
        "kundenreferenz (end-to-end)",
        "batch_id": "batch id, batch, batch reference, PmtInfId, payment information id, sammlerreferenz",
        "reference": "reference, ref, payment reference, customer reference, external reference, "
        "external ref, your reference, referenz, kundenreferenz, betalingskenmerk",
        "bank_reference": "bank reference, bank ref, transaction id, transaction reference, id",
        "return_reason": "return reason, return code, reden retour",
        "counterparty": "counterparty, counterparty name, name, payee, payer, beneficiary, "
        "beguenstigter/zahlungspflichtiger, auftraggeber/empfänger, naam tegenpartij, naam / omschrijving",
        "counterparty_account": "counterparty iban, counterparty account, kontonummer/iban, tegenrekening, "
        "tegenrekening iban/bban",
        "text": "description, transaction description, details, transaction details, narrative, narration, "
        "memo, text, notes, particulars, remittance information, remittance, purpose, verwendungszweck, "
        "beschreibung, omschrijving, mededelingen, libellé, concepto, descrizione",
    },
    required=("date|value_date", "amount|debit", "amount|credit"),
    joined=("text",),
)


def _words(words: str) -> frozenset[str]:
    return frozenset(map(simplify, words.split(",")))


DEBIT = _words("debit, dbit, dr, db, d, out, outgoing, withdrawal, soll, s, af")
CREDIT = _words("credit, crdt, cr, c, in, incoming, deposit, haben, h, bij")
BOOKED = _words(
    "book, booked, posted, completed, complete, cleared, settled, executed, gebucht, umsatz gebucht"
)
NOT_BOOKED = _words(
    "pending, pdng, info, declined, failed, cancelled, canceled, reverted, vorgemerkt, umsatz vorgemerkt"
)
OPENING = _words(
    "opening balance, beginning balance, starting balance, previous balance, balance brought forward, "
    "brought forward, anfangssaldo, alter kontostand, beginsaldo, solde initial, saldo inicial"
)
CLOSING = _words(
    "closing balance, ending balance, balance carried forward, carried forward, endsaldo, schlusssaldo, "
    "neuer kontostand, eindsaldo, solde final, saldo final"
)
RETURN = _words("return, returned, returned payment, reversal, retoure, rücküberweisung, rückbuchung")
FEE = _words("fee, fees, bank fee, bank charge, bank charges, service charge, entgelt, gebühr, gebühren")
INTEREST = _words("interest, zinsen, rente, intérêts")
