"""Keeps secrets and card numbers out of what is logged, whichever library wrote it."""

import re
from collections.abc import Iterable
from hashlib import sha256
from urllib.parse import unquote

from holds.card_numbers import mask_card_numbers
from holds.settings import Settings

HIDDEN = "[hidden]"
_SECRET_LENGTH_MIN = 8  # Hiding a shorter one would garble ordinary words, and so give it away.

_URL_SECRETS = r"(?<=://)[^/\s]+(?=@)|(?<=password=)[^&\s]+"
_API_KEY = re.compile(r"holds_[0-9a-f]{64}")
_PATTERNS = (
    _API_KEY.pattern,
    _URL_SECRETS,
    r"(?<=DETAIL:  ).*",  # PostgreSQL quotes the row that it refused,
    r"(?<=invalid input for query argument ).*",  # and asyncpg the argument.
)


class Redactor:
    def __init__(self, settings: Settings) -> None:
        secrets = sorted(
            {s for s in _secrets(settings) if len(s) >= _SECRET_LENGTH_MIN}, key=len, reverse=True
        )
        self._pattern = re.compile("|".join([*map(re.escape, secrets), *_PATTERNS]))

    def __call__(self, text: str) -> str:
        return mask_card_numbers(self._pattern.sub(HIDDEN, text))


def hide_api_keys(text: str) -> str:
    return _API_KEY.sub(HIDDEN, text)


def shown_settings(settings: Settings) -> dict[str, str]:
    """The settings, with each secret as a short hash, which shows when it has changed and no more."""
    return {
        name: f"sha256:{sha256(value.encode()).hexdigest()[:4]}"
        if _is_secret(name)
        else re.sub(_URL_SECRETS, HIDDEN, value)
        for name, value in sorted(settings.variables.items())
        if name.startswith("HOLDS_")
    }


def _is_secret(name: str) -> bool:
    return name.endswith(("_KEY", "_KEYS", "_SECRET", "_BASIC", "_PASSWORD", "_TOKEN"))


def _secrets(settings: Settings) -> Iterable[str]:
    for name, value in settings.variables.items():
        if name.startswith("HOLDS_"):
            if _is_secret(name):
                yield from settings.texts(name.removeprefix("HOLDS_"))
            yield from map(unquote, re.findall(r"://[^/:@]*:([^@]+)@", value))
