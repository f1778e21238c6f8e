"""Reads the small files that an operator names: keys, checkpoints and proofs."""

from pathlib import Path
from typing import TypeVar

import msgspec

from holds.settings import SettingsError

FILE_BYTES_MAX = 4_000_000

_T = TypeVar("_T")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(FILE_BYTES_MAX + 1)
        if len(content) > FILE_BYTES_MAX:
            raise SettingsError(f"{path} is larger than {FILE_BYTES_MAX:,} bytes.")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text: save it as UTF-8.") from None


def read_json(path: Path, type: type[_T]) -> _T:
    try:
        return msgspec.json.decode(read_text(path), type=type)
    except (msgspec.DecodeError, RecursionError) as error:
        raise SettingsError(f"{path} is not a {type.__name__.lower()}: {error}.") from None
