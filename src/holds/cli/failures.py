"""The failures that are no fault in the program, and so get a line instead of a traceback."""

from holds.db.connections import OUTAGES
from holds.db.migrations import SchemaError
from holds.db.private import SetupError
from holds.outcomes import Refusal
from holds.reconciliation.formats.errors import FileError
from holds.settings import SettingsError


def explain(error: Exception) -> str | None:
    if isinstance(error, SettingsError | SchemaError | SetupError | Refusal | FileError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, OUTAGES):
        return f"{str(error) or 'The database did not answer in time.'} `holds doctor` checks the set-up."
    return None
