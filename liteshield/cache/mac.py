"""Keeps whoever lacks the key from forging an entry, or from testing a guess at what it stands for.

All three uses are BLAKE2b in its keyed mode (RFC 7693), each with a personalisation of its own. Nothing is encrypted.
"""

from _blake2 import blake2b  # hashlib would load OpenSSL
from _operator import _compare_digest  # and so would hmac

_FORMAT = b"LSCACHE2"
_TAG_BYTES = 32


def entry_name(key: bytes, subject: bytes) -> str:
    return blake2b(subject, key=key, person=_FORMAT + b"name", digest_size=20).hexdigest()


def fingerprint(key: bytes, name: str, file: bytes) -> bytes:
    """Stands for a policy file's content in the entry of this name."""
    return _mac(key, b"file", name, file)


def sign(key: bytes, name: str, content: bytes) -> bytes:
    return _mac(key, b"tag", name, content) + content


def verify(key: bytes, name: str, signed: bytes) -> bytes | None:
    """None unless this format signed it with this key under this name."""
    tag, content = signed[:_TAG_BYTES], signed[_TAG_BYTES:]
    return content if _compare_digest(tag, _mac(key, b"tag", name, content)) else None


def _mac(key: bytes, purpose: bytes, name: str, data: bytes) -> bytes:
    return blake2b(name.encode() + b"\0" + data, key=key, person=_FORMAT + purpose, digest_size=_TAG_BYTES).digest()
