"""Key files: PEM, with the Ed25519 key that signs now and the public keys of those that signed before."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
    load_pem_public_key,
)

from holds.feed.files import read_text
from holds.settings import Settings, SettingsError

_BLOCK = re.compile(r"-----BEGIN ([A-Z ]+)-----.*?-----END \1-----", re.DOTALL)


@dataclass(frozen=True)
class Keys:
    private: Ed25519PrivateKey | None
    public: tuple[bytes, ...]

    def public_pem(self) -> bytes:
        keys = map(Ed25519PublicKey.from_public_bytes, self.public)
        return b"".join(key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo) for key in keys)


def configured_key_file(settings: Settings) -> Path | None:
    name = settings.text("SIGNING_KEY_FILE")
    return Path(name) if name else None


def read_keys(path: Path) -> Keys:
    """Reads a signing key's file, or a file of public keys."""
    private, public = None, []
    for block in _BLOCK.finditer(read_text(path)):
        pem, key = block[0].encode(), object()
        try:
            key = load_pem_private_key(pem, None) if "PRIVATE" in block[1] else load_pem_public_key(pem)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise SettingsError(f"{path} has a key that is damaged or encrypted.") from None
        if isinstance(key, Ed25519PrivateKey):
            private, key = private or key, key.public_key()
        if not isinstance(key, Ed25519PublicKey):
            raise SettingsError(f"{path} has a key that is not an Ed25519 key.")
        public.append(key.public_bytes_raw())
    if not public:
        raise SettingsError(f"{path} has no key in PEM format.")
    return Keys(private, tuple(public))


def read_signing_keys(path: Path) -> Keys:
    keys = read_keys(path)
    if not keys.private:
        raise SettingsError(f"{path} has only public keys, which cannot sign.")
    return keys


def create_key(path: Path) -> None:
    if path.exists():
        raise SettingsError(f"{path} already exists. To replace its key, use `holds signing-key rotate`.")
    _write_new_key(path, b"")


def rotate_key(path: Path) -> None:
    """The old private key is gone afterwards. Its public key stays, so that its checkpoints still verify."""
    _write_new_key(path.resolve(), read_signing_keys(path).public_pem())


def _write_new_key(path: Path, retired: bytes) -> None:
    key = Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    try:
        # A temporary file is readable by its owner alone, and a reader never sees half of it.
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            if retired:  # Rotated by root, it must stay readable by the service.
                old = path.stat()
                os.fchown(draft.fileno(), old.st_uid, old.st_gid)
                os.fchmod(draft.fileno(), old.st_mode & 0o660)
            draft.write(key + retired)
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(path)
    except OSError as error:
        raise SettingsError(f"Cannot write {path}: {error.strerror}.") from None
