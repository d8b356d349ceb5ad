"""Whatever `changes apply` derives from an ACL gives nobody more than the ACL did."""

from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from liteshield.changes.acl import Acl

NAMED_USER, NAMED_GROUP = 2, 8
OLD_GROUP, NEW_GROUP, THIRD_GROUP = 10, 11, 12
BITS = st.integers(0, 7)
NAMES = [(NAMED_USER, 1), (NAMED_GROUP, NEW_GROUP), (NAMED_GROUP, THIRD_GROUP)]
NAMED = st.dictionaries(st.sampled_from(NAMES), BITS).map(
    lambda entries: tuple((tag, bits, number) for (tag, number), bits in sorted(entries.items()))
)
ACLS = st.builds(Acl.of, st.integers(0, 0o777), st.none()) | st.builds(Acl, BITS, BITS, BITS, BITS, NAMED)
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)
CALLERS = [
    (user, {group for group, is_member in zip((OLD_GROUP, NEW_GROUP, THIRD_GROUP), members, strict=True) if is_member})
    for user, *members in product((1, 2), *[(False, True)] * 3)
]


def rights(acl: Acl, owning_group: int, user: int, groups: set[int]) -> int:
    """Linux's rule, for a caller who is not the owner."""
    if not acl.mask:
        return acl.mode >> 3 & 7 if owning_group in groups else acl.other
    matching = [bits for tag, bits, number in acl.named if (tag, number) == (NAMED_USER, user)] or [
        bits
        for tag, bits, number in (*acl.named, (NAMED_GROUP, acl.group, owning_group))
        if tag == NAMED_GROUP and number in groups
    ]
    return sum(bit for bit in (1, 2, 4) if any(bits & acl.mask & bit for bits in matching)) if matching else acl.other


def assert_no_gain(old: Acl, new: Acl, group: int = OLD_GROUP) -> None:
    assert [each for each in CALLERS if rights(new, group, *each) & ~rights(old, OLD_GROUP, *each)] == []


@SEEDED
@given(ACLS)
def test_dropping_the_list(acl: Acl) -> None:
    assert_no_gain(acl, Acl.of(acl.plain_mode))


@SEEDED
@given(ACLS)
def test_changing_the_group(acl: Acl) -> None:
    assert_no_gain(acl, acl.for_another_group(), NEW_GROUP)


@SEEDED
@given(ACLS, st.integers(0, 0o777))
def test_taking_bits_from_the_mode(acl: Acl, kept: int) -> None:
    assert_no_gain(acl, acl.with_mode(acl.mode & kept))


@SEEDED
@given(ACLS)
def test_a_list_reads_back_as_it_was_written(acl: Acl) -> None:
    assert Acl.of(0, acl.encode()) == acl
