"""The one error that readers raise."""

from collections.abc import Iterator
from contextlib import contextmanager


class FileError(Exception):
    """A file cannot be read. The message is for the person who sent it."""


@contextmanager
def at(place: str) -> Iterator[None]:
    """Says where in the file a bad value was found."""
    try:
        yield
    except (ValueError, FileError) as error:
        raise FileError(f"{place}: {error}") from error


def quoted(text: str) -> str:
    """Shows a file's own text in a message, short and without control characters."""
    return repr(text if len(text) <= 60 else text[:60] + "...")
