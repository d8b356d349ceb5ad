"""Imports an AppArmor profile: its file rules as mounts, and its network rules as conditions on socket."""

import re
from collections import defaultdict

from liteshield.errors import LiteShieldError, quoted
from liteshield.profile.formats.apparmor_paths import FileRule, deny_paths, grant_paths
from liteshield.profile.formats.apparmor_syntax import Block, Parser, Statement
from liteshield.profile.formats.checks import INT_BITS, Check, none_of
from liteshield.profile.formats.constants import constants
from liteshield.profile.formats.documents import choose
from liteshield.profile.formats.draft import Draft

_QUALIFIER = re.compile(r"audit|allow|deny|owner|other|priority=-?\d+")
_MODES = re.compile(r"(?:[rwalkm]|[pPcC]?[iuU]?x)+")
_NEVER_GRANTED = {"capability", "mount", "remount", "umount", "pivot_root", "ptrace", "change_profile", "userns"}
_NEVER_GRANTED |= {"dbus", "io_uring"}
_INSIDE_ONLY = ("signal", "unix", "mqueue")
_TYPES = {"stream": 1, "tcp": 1, "dgram": 2, "udp": 2, "raw": 3, "icmp": 3, "rdm": 4, "seqpacket": 5}
_TYPE_BITS = 0xF
_UNIX, _INTERNET = 1, (2, 10)


def recognises(text: str) -> bool:
    head = r"""(?m)^[ \t]*(?:profile[ \t]+\S|"?/|@\{\w+\}/)[^\n#]*\{[ \t]*(?:#.*)?$|^[ \t]*profile[ \t].*\{"""
    return re.search(rf"{head}|^[ \t]*#?include[ \t]*<", text) is not None


def read(text: str, draft: Draft, wanted: str | None) -> None:
    parser = Parser(draft.notes)
    file = parser.parse(text, draft.origin)
    if not file.blocks:
        raise LiteShieldError("the file holds no profile", 'give a file with "profile NAME { ... }"', draft.origin)
    for statement in file.rules:
        if statement.words[0] != "abi":
            draft.notes.add("wider", "not translated", statement.origin, [str(statement)])
    profile = file.blocks[choose([_name(block) for block in file.blocks], wanted, draft.origin)]
    draft.allows_the_rest = True
    rules = _Rules(parser, draft)
    rules.add_block(profile, [])
    rules.apply(profile.head)


def _name(profile: Block) -> str:
    return next((word for word in profile.head.words if word != "profile"), "")


class _Rules:
    def __init__(self, parser: Parser, draft: Draft) -> None:
        self._parser = parser
        self._draft = draft
        self._all_files = False
        self._granted: list[FileRule] = []
        self._denied: list[FileRule] = []
        self._sockets: dict[int | None, set[int | None]] = defaultdict(set)
        """The types allowed in each family. `None` is any."""

    def add_block(self, block: Block, qualifiers: list[str]) -> None:
        for statement in block.rules:
            self._add(statement._replace(words=[*qualifiers, *statement.words]))
        for inner in block.blocks:
            words, origin = inner.head
            if words and not qualifiers and all(map(_QUALIFIER.fullmatch, words)):
                self.add_block(inner, words)
            else:
                message = "blocks that are not translated, as one policy covers every process"
                self._draft.notes.add("wider", message, origin, [str(inner.head)])

    def _add(self, statement: Statement) -> None:
        count = next((at for at, word in enumerate(statement.words) if not _QUALIFIER.fullmatch(word)), None)
        if count is None:
            raise LiteShieldError(f"{quoted(str(statement))} is not a rule", "say what it is about", statement.origin)
        qualifiers, words = statement.words[:count], statement.words[count:]
        kind, denies, notes = words[0].partition("(")[0], "deny" in qualifiers, self._draft.notes
        if "audit" in qualifiers:
            notes.add("skipped", "audit logs nothing here", statement.origin)
        if kind == "network":
            self._add_network(words[1:], denies, statement)
        elif kind in _NEVER_GRANTED:
            if not denies:
                notes.add("narrower", "never granted", statement.origin, [kind])
        elif kind in _INSIDE_ONLY:
            notes.add("skipped", "rules about peers, as nothing outside is in reach", statement.origin, [kind])
        elif words in (["file"], ["all"]) and not denies:
            self._all_files = True
            if words == ["all"]:
                self._add_network([], denies, statement)
        elif kind in ("set", "all", "link") or words == ["file"]:
            notes.add("wider", "not translated", statement.origin, [str(statement)])
        elif kind != "abi":
            self._add_file(words[kind == "file" :], qualifiers, statement)

    def _add_file(self, words: list[str], qualifiers: list[str], statement: Statement) -> None:
        match words:
            case [first, second] | [first, second, "->", _] if _MODES.fullmatch(first) or _MODES.fullmatch(second):
                pattern, modes = (first, second) if _MODES.fullmatch(second) else (second, first)
            case _:
                pattern = modes = ""
        if not pattern.startswith(("/", "@{")):
            hint = 'write a path and its modes, as in "/etc/app/** r,", and end the rule before it with a comma'
            raise LiteShieldError(f"{quoted(str(statement))} is not a rule", hint, statement.origin)
        denies, notes = "deny" in qualifiers, self._draft.notes
        spellings = self._parser.spellings(pattern)
        if spellings is None or not all(spelling.startswith("/") for spelling in spellings):
            message = f"{'denials' if denies else 'rules'} with an undefined variable or too many alternatives"
            notes.add("wider" if denies else "narrower", message, statement.origin, [pattern])
        elif not denies and {"owner", "other"} & set(qualifiers):
            notes.add("narrower", "rules that depend on a file's owner are left out", statement.origin, [pattern])
        else:
            rules = [FileRule(pattern, spelling, modes, statement.origin) for spelling in spellings]
            (self._denied if denies else self._granted).extend(rules)

    def _add_network(self, words: list[str], denies: bool, statement: Statement) -> None:
        families = {name[3:].lower(): number for name, number in constants().items() if name.startswith("AF_")}
        family = families[words[0]] if words and words[0] in families else None
        rest = words[family is not None :]
        if len(rest) > 1 or (rest and rest[0] not in _TYPES):
            message = "network rules that are not translated"
            self._draft.notes.add("wider" if denies else "narrower", message, statement.origin, [str(statement)])
            return
        kind = _TYPES[rest[0]] if rest else None
        for each in _INTERNET if family is None and rest in (["tcp"], ["udp"], ["icmp"]) else [family]:
            if denies:
                checks = [] if each is None else [Check(0, "eq", each, INT_BITS)]
                checks += [] if kind is None else [Check(1, "eq", kind, _TYPE_BITS)]
                self._draft.block(["socket"], statement.origin, tuple(checks))
            else:
                self._sockets[each].add(kind)

    def apply(self, head: Statement) -> None:
        draft, origin = self._draft, head.origin
        if re.search(r"\b(complain|unconfined|default_allow)\b", " ".join(head.words[2:] or head.words[1:])):
            draft.notes.add("narrower", "the rules are enforced, whatever the profile's flags say", origin)
        grant_paths(self._granted, self._all_files, draft)
        deny_paths(self._denied, draft)
        draft.notes.add("wider", "the workload's processes may always signal each other and share sockets", origin)
        if self._all_files:
            draft.notes.add("narrower", '"file," gives only the files of base; mount what the program needs', origin)
        else:
            draft.notes.add("wider", "the files of base are there too, which the profile may not grant", origin)
            if any("x" in rule.modes for rule in self._granted):
                draft.notes.add("wider", "any mounted program can be started, under the same policy", origin)
            else:
                draft.block(["execve", "execveat"], origin)
        if self._sockets:
            draft.notes.add("narrower", "sockets reach only the private loopback; add to `network`", origin)
        self._block_other_sockets(head)

    def _block_other_sockets(self, head: Statement) -> None:
        everywhere = self._sockets.pop(None, set())
        self._sockets[_UNIX].add(None)
        named = {family: kinds | everywhere for family, kinds in self._sockets.items() if family is not None}
        scopes = [((Check(0, "eq", family, INT_BITS),), kinds) for family, kinds in sorted(named.items())]
        for scope, kinds in (*scopes, *((gap, everywhere) for gap in none_of(0, named))):
            if None not in kinds:
                for rule in none_of(1, filter(None, kinds), _TYPE_BITS):
                    self._draft.block(["socket"], head.origin, (*scope, *rule))
