"""API keys."""

import hmac

from holds.outcomes import Code, Refusal
from holds.settings import Settings

FIRST_KEY_ACTOR = "first-key"


class Keys:
    def __init__(self, settings: Settings) -> None:
        self._first = (settings.api_key or "").encode()

    def actor(self, authorization: bytes) -> str:
        """Who sent this Authorization header."""
        scheme, _, key = authorization.partition(b" ")
        if self._first and scheme.lower() == b"bearer" and hmac.compare_digest(key.strip(), self._first):
            return FIRST_KEY_ACTOR
        raise Refusal(Code.UNAUTHORIZED, "Send a valid API key, as `Authorization: Bearer KEY`.")
