"""POSIX access control lists, in the form that Linux gives them as extended attributes."""

import struct
from typing import NamedTuple

ACCESS = "system.posix_acl_access"
DEFAULT = "system.posix_acl_default"

_HEADER = struct.pack("<I", 2)
_ENTRY = struct.Struct("<HHI")
_OWNER, _NAMED_USER, _GROUP, _NAMED_GROUP, _MASK, _OTHER = 1, 2, 4, 8, 16, 32
_NO_ID = 0xFFFFFFFF


def is_well_formed(stored: bytes) -> bool:
    if not stored.startswith(_HEADER) or len(stored) % _ENTRY.size != len(_HEADER):
        return False
    entries = list(_ENTRY.iter_unpack(stored[len(_HEADER) :]))
    return {tag for tag, _, _ in entries} >= {_OWNER, _GROUP, _OTHER} and all(bits <= 7 for _, bits, _ in entries)


class Acl(NamedTuple):
    """Each number holds the three bits of rwx. A plain mode is a list without a mask."""

    owner: int
    group: int
    other: int
    mask: int | None = None
    named: tuple[tuple[int, int, int], ...] = ()
    """The tag, the bits and the ID of each further user and group."""

    @classmethod
    def of(cls, mode: int, stored: bytes | None = None) -> "Acl":
        if not stored:
            return cls(mode >> 6 & 7, mode >> 3 & 7, mode & 7)
        entries = list(_ENTRY.iter_unpack(stored[len(_HEADER) :]))
        bits = {tag: granted for tag, granted, _ in entries}
        named = tuple(entry for entry in entries if entry[0] in (_NAMED_USER, _NAMED_GROUP))
        return cls(bits[_OWNER], bits[_GROUP], bits[_OTHER], bits.get(_MASK), named)

    @property
    def mode(self) -> int:
        """As `stat` shows it, with the mask in the place of the group's bits."""
        return self.owner << 6 | (self.group if self.mask is None else self.mask) << 3 | self.other

    @property
    def plain_mode(self) -> int:
        """The widest mode that, without the list, gives nobody more than the list does."""
        group, other = self._masked(self.group), self.other
        for tag, granted, _ in self.named:
            other &= self._masked(granted)
            if tag == _NAMED_USER:
                group &= granted
        return self.owner << 6 | group << 3 | other

    def seen_as(self, model: "Acl | None") -> "Acl":
        """With the model's IDs, if it differs from that at most in those that a user namespace hid from the run."""
        if not model or len(self.named) != len(model.named):
            return self
        pairs = zip(self.named, model.named, strict=True)
        is_alike = all(own[:2] == other[:2] and own[2] in (other[2], _NO_ID) for own, other in pairs)
        return self._replace(named=model.named) if is_alike else self

    def with_mode(self, mode: int) -> "Acl":
        """As `chmod` changes it, except that those whom the list shuts out stay out."""
        plain = Acl.of(mode)
        if self.mask is None:
            return plain
        other = plain.other
        # Linux ignores a list whose mask is empty, and counts everyone that it names among the others.
        if self.mask and not plain.group:
            for _, granted, _ in self.named:
                other &= self._masked(granted)
        return self._replace(owner=plain.owner, mask=plain.group, other=other)

    def for_another_group(self) -> "Acl":
        """Nobody gains by the change: the new group's members were others, and the old one's become others."""
        group = self.group & self.other
        for tag, granted, _ in self.named:
            if tag == _NAMED_GROUP:
                group &= granted
        return self._replace(group=group, other=self.other & self._masked(self.group))

    def encode(self) -> bytes:
        entries = [
            (_OWNER, self.owner, _NO_ID),
            (_GROUP, self.group, _NO_ID),
            (_OTHER, self.other, _NO_ID),
            *self.named,
        ]
        if self.mask is not None:
            entries.append((_MASK, self.mask, _NO_ID))
        return _HEADER + b"".join(_ENTRY.pack(*entry) for entry in sorted(entries, key=lambda entry: entry[0]))

    def _masked(self, granted: int) -> int:
        return granted if self.mask is None else granted & self.mask
