"""A template says when a cached plan may be used, and how to put it together. native/command/template.c follows it.

It leaves gaps for what must not be stored. A request brings its command, its variables' values and its events' file,
and the policy's files bring their private text. It is a list of records in the plan's framing:

    version, kind, own kind, fsgsbase  PATH ANSWER      a fact of `host_facts` that must still hold
    link                               PATH TARGET      the same; the target of what is no link is empty
    content                            PATH SIZE        a policy's file, which is read and put after the earlier ones
    launcher                           PATH
    bytes                              BYTES            the next part of the plan
    excerpt                            START END        the same, from the files that were read
    command, events                                     the request's, as records of the plan
    variable                           NAME             the same
    identity                           HOSTNAME DIGEST  the same, with the name of the request's program
"""

import os
from collections.abc import Iterator, Mapping, Sequence

from liteshield.cache.excerpts import Excerpt
from liteshield.compiler.records import MAGIC, Field, decode_records, encode_records
from liteshield.policy.merging import MergedPolicy
from liteshield.system import links
from liteshield.system.host_facts import Fact

_Step = tuple[Field, ...]


class _UncacheableError(Exception):
    pass


def make_template(
    facts: Sequence[Fact], launcher: str, plan: bytes, policy: MergedPolicy, excerpts: Mapping[bytes, Excerpt]
) -> bytes | None:
    """None if a fact cannot be checked again, or the plan has private text for which there is no excerpt."""
    try:
        checks = dict.fromkeys(step for fact in dict.fromkeys(facts) for step in _checks(*fact))
        parts = list(_parts(decode_records(plan.removeprefix(MAGIC)), policy, excerpts))
    except _UncacheableError:
        return None
    return encode_records([*checks, ("launcher", os.fsencode(launcher)), ("bytes", MAGIC), *parts])


def _checks(question: str, path: str, answer: object) -> list[_Step]:
    if question == "real path":
        return _links_on_the_way(path, answer)
    if isinstance(answer, bytes):
        return [(question, os.fsencode(path), len(answer))]
    if isinstance(answer, tuple):
        return [(question, os.fsencode(path), " ".join(map(str, answer)))]
    if isinstance(answer, int):
        return [(question, os.fsencode(path), int(answer))]
    raise _UncacheableError


def _links_on_the_way(path: str, real_path: object) -> list[_Step]:
    """A real path stays the same while each name on its way does."""
    steps: list[_Step] = []

    def target_of(entry: str) -> str | None:
        target = links.target_on_host(entry)
        steps.append(("link", os.fsencode(entry), os.fsencode(target or "")))
        return target

    if links.follow(os.path.join(os.getcwd(), path), target_of).path != real_path:
        raise _UncacheableError
    return steps


def _parts(records: list[list[bytes]], policy: MergedPolicy, excerpts: Mapping[bytes, Excerpt]) -> Iterator[_Step]:
    has_command = policy.command_origin is not None and policy.command_origin.is_flag
    given = {name.encode(errors="surrogateescape") for name, at in policy.variable_origins.items() if at.is_flag}
    if has_command:
        yield ("command",)
    for record in records:
        match record:
            case [b"argument", _] if has_command:
                pass
            case [b"environment", entry] if (name := entry.partition(b"=")[0]) in given:
                yield "variable", name
            case [b"identity", _, digest] if has_command:
                yield "identity", policy.hostname, digest
            case [b"events_file", _]:
                yield ("events",)
            case [b"argument" | b"environment" | b"gateway_word", *_]:
                yield from _with_excerpt(record, 1, excerpts)
            case [b"secret_argument" | b"plugin_argument", *_]:
                yield from _with_excerpt(record, 2, excerpts)
            case [b"mount", b"view", *_]:
                yield from _with_excerpt(record, 3, excerpts)
            case _:
                yield "bytes", encode_records([record])


def _with_excerpt(record: list[bytes], private: int, excerpts: Mapping[bytes, Excerpt]) -> Iterator[_Step]:
    """`private` is the index of the field that is left out."""
    if (excerpt := excerpts.get(record[private])) is None:
        raise _UncacheableError
    encoded = encode_records([record])
    end = len(encode_records([record[: private + 1]])) - len(b"\0")
    for piece in (encoded[: end - len(record[private])], *excerpt, encoded[end:]):
        yield ("bytes", piece) if isinstance(piece, bytes) else ("excerpt", *piece)
