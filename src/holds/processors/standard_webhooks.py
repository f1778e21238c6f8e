"""Signatures as in Standard Webhooks, which Lithic and the generic webhook use."""

import binascii
import hmac
from base64 import b64decode, b64encode
from collections.abc import Mapping

from holds.processors.protocol import Processor, is_fresh
from holds.settings import Settings, SettingsError


def signing_key(processor: str, secret: str) -> bytes:
    text = secret.removeprefix("whsec_")
    try:
        if key := b64decode(text + "=" * (-len(text) % 4), validate=True):
            return key
    except (binascii.Error, ValueError):
        pass
    raise SettingsError(f"HOLDS_{processor.upper()}_SECRET must be Base64, with or without whsec_ before it.")


def signature(key: bytes, id: bytes, timestamp: bytes, body: bytes) -> bytes:
    return b"v1," + b64encode(hmac.digest(key, b".".join((id, timestamp, body)), "sha256"))


class StandardWebhooks(Processor):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._keys = [signing_key(self.name, secret) for secret in self.secrets]

    def is_authentic(self, headers: Mapping[bytes, bytes], body: bytes) -> bool:
        id, timestamp = headers.get(b"webhook-id"), headers.get(b"webhook-timestamp", b"")
        if not (id and is_fresh(timestamp)):
            return False
        given = headers.get(b"webhook-signature", b"").split()
        expected = (signature(key, id, timestamp, body) for key in self._keys)
        return any(hmac.compare_digest(each, right) for right in expected for each in given)
