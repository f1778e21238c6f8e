"""HTTP Basic credentials, which Marqeta and Adyen send."""

import hmac
from base64 import b64encode
from collections.abc import Mapping

from holds.settings import Settings, SettingsError


class BasicLogins:
    def __init__(self, settings: Settings, processor: str) -> None:
        pairs = settings.texts(name := f"{processor.upper()}_BASIC")
        if not all(all(pair.partition(":")) for pair in pairs):
            raise SettingsError(f"HOLDS_{name} must be user:password, or several with commas between them.")
        self._tokens = [b64encode(pair.encode()) for pair in pairs]

    def __bool__(self) -> bool:
        return bool(self._tokens)

    def admit(self, headers: Mapping[bytes, bytes]) -> bool:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"basic" and any(hmac.compare_digest(token, each) for each in self._tokens)
