"""Refuses XML that is unsafe or is not a statement, from its first part alone."""

from lxml import etree

from .errors import FileError

_HEAD_BYTES = 256 * 1024  # Room for an envelope and its signature.
_OTHER_MESSAGES = {
    "BkToCstmrAcctRpt": "a camt.052 intraday report",
    "BkToCstmrDbtCdtNtfctn": "a camt.054 notification",
    "CstmrCdtTrfInitn": "a pain.001 payment file",
    "CstmrPmtStsRpt": "a pain.002 status report",
}


class _Head:
    """A parser target. It hears of a DOCTYPE before any entity in it is declared."""

    def __init__(self) -> None:
        self.is_statement = False

    def doctype(self, *_: str | None) -> None:
        raise FileError("XML with a DOCTYPE is refused; a camt.053 statement never has one")

    def start(self, tag: str, _: object) -> None:
        name = tag.rpartition("}")[2]
        if name in _OTHER_MESSAGES:
            raise FileError(f"this is {_OTHER_MESSAGES[name]}; send the camt.053 statement instead")
        self.is_statement |= name == "BkToCstmrStmt"

    def close(self) -> None:
        """lxml calls this when the parse ends early."""


def check_is_camt053(data: bytes) -> None:
    head = _Head()
    # The stubs ask for every callback, though lxml needs only those that are used.
    etree.XMLParser(target=head, resolve_entities=False).feed(data[:_HEAD_BYTES])  # type: ignore[arg-type]
    if not head.is_statement:
        raise FileError("this XML is not a camt.053 statement: it has no BkToCstmrStmt element")
