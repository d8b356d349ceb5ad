"""Makes an entry useless to whoever can read or write the cache's folder but lacks the key.

The tag is a keyed BLAKE2b of the entry's name and content. It also seeds the key stream that hides the content, as in
SIV mode, because a policy's variables and views are no business of another policy's guest.
"""

from _blake2 import blake2b  # hashlib would load OpenSSL
from _operator import _compare_digest  # and so would hmac

_FORMAT = b"LSCACHE1"
_TAG_BYTES = 32
_BLOCK_BYTES = 64


def entry_name(key: bytes, subject: bytes) -> str:
    return blake2b(subject, key=key, person=_FORMAT + b"name", digest_size=20).hexdigest()


def seal(key: bytes, name: str, content: bytes) -> bytes:
    tag = _tag(key, name, content)
    return _FORMAT + tag + _masked(key, tag, content)


def unseal(key: bytes, name: str, sealed: bytes) -> bytes | None:
    """None unless this format sealed it with this key under this name."""
    if not sealed.startswith(_FORMAT):
        return None
    body = sealed.removeprefix(_FORMAT)
    tag = body[:_TAG_BYTES]
    content = _masked(key, tag, body[_TAG_BYTES:])
    return content if _compare_digest(tag, _tag(key, name, content)) else None


def _tag(key: bytes, name: str, content: bytes) -> bytes:
    return blake2b(name.encode() + b"\0" + content, key=key, person=_FORMAT + b"tag", digest_size=_TAG_BYTES).digest()


def _masked(key: bytes, tag: bytes, data: bytes) -> bytes:
    stream = b"".join(
        blake2b(tag + offset.to_bytes(8), key=key, person=_FORMAT + b"stream").digest()
        for offset in range(0, len(data), _BLOCK_BYTES)
    )
    return (int.from_bytes(data) ^ int.from_bytes(stream[: len(data)])).to_bytes(len(data))
