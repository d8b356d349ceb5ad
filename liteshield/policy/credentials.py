"""Finds the passwords, tokens and keys in a command or a variable, for the recorder and for lint.

It goes by the text alone, so every machine gives one answer. A credential is known by the name before it, as in
`--password X`, by its program's convention, as in mysql's `-pX`, or by its own shape, as in a URL.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from liteshield.policy.shell_words import split_script


class Credential(NamedTuple):
    """It is `words[position][start:end]`."""

    position: int
    start: int
    end: int
    label: str
    """What it is, such as "requirepass". It is never a part of the value."""


class _Convention(NamedTuple):
    """The options by which some programs take a credential, where the option's name does not say so."""

    programs: str
    options: str
    """With none, any word can be the value."""
    value: str = "(.+)"
    """The group is the credential."""
    is_attached: bool = False
    """Whether the next word is never the option's value."""


_AFTER_USER = "[^:]*:(.+)"
_NOTHING = "(?!)"
_CONVENTIONS = (
    _Convention(r"mysql\w*|mariadb[\w-]*|mydumper|xtrabackup", "-p --password", is_attached=True),
    _Convention(r"7z[ar]?|rar|unrar", "-p -hp", is_attached=True),
    _Convention(r"psql|pg_\w+|createdb|dropdb|createuser|vacuumdb", "--password", _NOTHING, is_attached=True),
    _Convention(r"(?:redis|valkey|keydb)-(?:cli|benchmark)", "-a auth AUTH"),
    _Convention("curl", "-u --user -U --proxy-user -E --cert", _AFTER_USER),
    _Convention("curl", "-b --cookie", "(.*=.*)"),
    _Convention("https?|xh", "-a --auth", "(?:[^:]*:)?(.+)"),
    _Convention("ab", "-A -P", _AFTER_USER),
    _Convention("etcdctl", "--user", _AFTER_USER),
    _Convention("ttyd|gotty", "-c", _AFTER_USER),
    _Convention("consul|nomad|serf", "-encrypt --encrypt"),
    _Convention("lftp", "-u", "[^,]*,(.+)"),
    _Convention("smbclient|rpcclient|smbget", "-U --user", "[^%]*%(.+)"),
    _Convention(r"sshpass|mongo(?:sh|dump|restore|export|import|stat|top)?|cqlsh|useradd|usermod|login", "-p"),
    _Convention(r"mosquitto_\w+|sqlcmd|bcp|ipmitool|zip|unzip", "-P"),
    _Convention(r"ldap[a-z]+", "-w"),
    _Convention(r"snmp[a-z]+", "-c -A -X"),
    _Convention("ssh-keygen", "-N -P"),
    _Convention("openssl", "-k -K -hmac"),
    _Convention("sqlplus|expdp|impdp", "", r"\w+/([^@]+)@.+"),
    _Convention(r"(?:redis|valkey|keydb)-\w+", "", ">(.+)"),
    # These run behind sshpass, and their -p is a port.
    _Convention("ssh|scp|sftp|rsync|ssh-copy-id", "-p", _NOTHING),
)
_NAMES_SOMETHING = ("-u", "-g", "-h", "-d", "--user", "--group", "--name", "--host", "--reuid", "--regid")
"""The word after one of these is no program, even if it is "mysql"."""
_RUNS_SCRIPT = re.compile(r"-[a-z]*c|--command")
_DEEPEST_SCRIPT = 4

_SECRET_NAME = re.compile(
    r"""(?: pass(?:word|wd|phrase|code|in|out)? | (?<![a-z])pw | pwd | secret(?:[-_]?id)? | token | bearer
          | root[-_]token[-_]id
          | (?<!o)auth(?:orization)?(?:[-_]?code)? | credentials? | (?<![a-z])(?:creds|psk|cookie)
          | (?:api|access|secret|private|license|signing|encryption|master|account|app|auth|shared)[-_.]?key
            (?:[-_]base)?
        )\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_HARMLESS_NAME = re.compile(
    r"""(?:\A|[-_.]) (?:no|skip|disable|enable|ask|prompt|use|with|without|show|max|eos|bos|pad|unk) [-_]
      | (?:by|com|sur|one|two|single|multi|first|second|low|high|band)[-_]?pass\Z
      | initial[-_]cluster[-_]token\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_CONFIGURATION_NAMES = ("requirepass", "masterauth", "auth-pass")
_HARMLESS_VALUE = re.compile(
    r"""(?i: \d? | true | false | yes | no | on | off | none | null | required | optional | enabled | disabled | stdin
           | trust | peer | ident | md5 | scram-sha-256 | basic | digest | bearer | ldap | simple | - )
      | (?:\.\.?|~|\0)/.* | /[a-z]+(?:/.*)? | /\.[a-z].*                        # a path
      | [\w./-]+\.(?:json|pem|key|crt|txt|ya?ml|toml|conf|cfg|ini|env)          # a file
      | (?:env|file|fd):.* | [a-z]+://[^@?]* | \$\{?[A-Z_]+\}? | [^\w\0]*\0\W*  # where to find it
      | os\.(?:environ|getenv)\b.*                                              # code that fetches it
      | %s(?:\\?n)?                                                             # what printf fills in
      | \d+:\d+                                                                 # two ports""",
    re.VERBOSE | re.DOTALL,
)
_OPTION = re.compile(r"--.*|-\w|-[a-z][a-z-]*(?:=.*)?", re.DOTALL)
_SCHEME = re.compile(r"pass:|(?i:bearer|basic|token|digest|apikey|negotiate) +")

_SETTING = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,128})(?P<sign>(?:["'][ \t]{0,64}:|["']?[ \t]{0,64}=(?!=)|:)[ \t]*)"""
)
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|"[^"]*\"""", re.DOTALL)
_REST_OF_ADDRESS = re.compile(r"\d{1,5}\b|[^\s@]{0,256}@|/")
_NEXT_SETTING = re.compile(r"[ ;&,] ?\w[\w ]{0,32}=")
_ENDS_OF_VALUES = {
    ";": ";\n",
    "?": "&# \n",
    "&": "&# \n",
    ",": ",\n",
    "(": ",)\n",
    "{": ",}\n",
    '"': '",}\n',
    "'": "'\n",
}
"""What ends a setting's value, by what comes before its name."""
_BLANKS = " \t\n"
_SHAPES = [
    (label, re.compile(pattern, re.DOTALL))
    for label, pattern in (
        ("password", r"://[^/\s:@]{0,256}:(?!\d+(?:[/?,]|\Z))([^\s?#]{1,256})@(?=[\w\[/\0])"),
        # Clients accept an @ in the user's name, and a ? or # in the password, that is not escaped.
        ("password", r"://[^/\s:?#\[]{0,256}:(?!\d+[?#,])([^\s/]{1,256})@(?=[\w\[/\0])"),
        ("password", r"(?<![\w/])\w{1,64}:(\S{1,256})@(?:tcp|unix)\("),
        ("password", r"(?:\A|\s)pass:(.+)"),
        ("password", r"(?i)\b(?:password|identified by) '([^']{1,256})'"),
        ("token", r"https?://(\w{20,256})@"),
        ("token", r"[?&](?i:key|sig|signature|x-amz-signature)=([^&#\s]{8,})"),
        ("token", r"/(?:services/T\w{1,32}/B\w{1,32}|api/webhooks/\d{1,32})/([\w-]{16,})"),
        ("token", r"\b(?i:bearer) ([\w.~+/=-]{8,})"),
        ("token", r"\b((?:gh[pousr]_|github_pat_|glpat-|sk[-_]|hvs\.|AIza)[\w-]{16,}|xox[a-z]-[\w-]{10,})"),
        ("token", r"\b((?:hf|npm)_[A-Za-z0-9]{30,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,256}\.eyJ[\w.-]*)"),
        ("private_key", r"(-----BEGIN [A-Z ]{0,32}PRIVATE KEY-----(?:.*PRIVATE KEY-----|.*))"),
    )
]


def find_credentials(words: Sequence[str]) -> list[Credential]:
    """In order, and none overlaps another. A NUL in a word stands for a value that is filled in at launch."""
    return sorted(_in_command(words, 0))


def holds_credential(name: str, value: str) -> bool:
    """Whether a variable does."""
    return bool((names_credential(name) and _is_secret_value(value)) or _in_text(value, 0))


def names_credential(variable: str) -> bool:
    return _is_secret_name(variable) and variable not in ("PWD", "OLDPWD")


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name[-64:])) and not _HARMLESS_NAME.search(name)


def _is_secret_value(value: str) -> bool:
    return not _HARMLESS_VALUE.fullmatch(value)


class _Span(NamedTuple):
    start: int
    end: int
    label: str


def _in_command(words: Sequence[str], depth: int) -> Iterator[Credential]:
    conventions: list[_Convention] = []
    for position, word in enumerate(words):
        before = ["", "", *words[max(position - 2, 0) : position]]
        previous = before[-1]
        if span := _by_convention(conventions, previous, word) or _after_name(conventions, before[-2], previous, word):
            spans = [span]
        elif _RUNS_SCRIPT.fullmatch(previous) and any(map(_is_shell, words[max(position - 6, 0) : position])):
            spans = _in_script(word, depth)
        else:
            spans = _in_text(word, depth)
        yield from (Credential(position, *span) for span in spans)
        if not spans and previous not in _NAMES_SOMETHING:
            conventions = _overriding(_conventions_of(word, is_first=position == 0), conventions)


def _overriding(later: list[_Convention], earlier: list[_Convention]) -> list[_Convention]:
    """A word like "zip" may be a program or only an argument, so it ends no convention about other options."""
    taken = {option for convention in later for option in convention.options.split()}
    return later + [each for each in earlier if each not in later and taken.isdisjoint(each.options.split())]


def _is_shell(word: str) -> bool:
    return os.path.basename(word) in ("sh", "bash", "dash", "ash", "ksh", "zsh", "su", "runuser")


def _conventions_of(word: str, is_first: bool) -> list[_Convention]:
    """A program can stand anywhere, behind `env`, `sudo` or the like. /var/lib/mysql is none, though."""
    folder, program = os.path.split(word)
    if not is_first and folder not in ("", ".") and not folder.endswith("bin"):
        return []
    return [convention for convention in _CONVENTIONS if re.fullmatch(convention.programs, program)]


def _by_convention(conventions: list[_Convention], previous: str, word: str) -> _Span | None:
    for convention in conventions:
        for start in _value_starts(convention, previous, word):
            match = re.compile(convention.value, re.DOTALL).fullmatch(word, start)
            if match and _is_secret_value(match[1]):
                return _Span(*match.span(1), "password")
    return None


def _value_starts(convention: _Convention, previous: str, word: str) -> Iterator[int]:
    """Where in the word the value of one of the convention's options may start."""
    if not convention.options:
        yield 0
    for option in convention.options.split():
        # A short option can end a cluster, as in `curl -fsSu`.
        is_clustered = len(option) == 2 and re.fullmatch(f"-[A-Za-z]{{1,4}}{option[1]}", previous)
        follows = previous == option or (is_clustered and convention.value == _AFTER_USER)
        if follows and not convention.is_attached and not _OPTION.fullmatch(word):
            yield 0
        if len(option) > 2 and word.startswith(f"{option}="):
            yield len(option) + 1
        # Under openssl, -keyout is no -k.
        is_another_option = re.fullmatch("-[a-z_-]+", word) and not convention.is_attached
        if re.fullmatch("-[A-Za-z]{1,2}", option) and word.startswith(option) and not is_another_option:
            yield len(option)


def _after_name(conventions: list[_Convention], earlier: str, previous: str, word: str) -> _Span | None:
    """The whole word, after `--password`, or after `set password`."""
    is_name = previous.startswith("-") or earlier.lower() == "set" or previous in _CONFIGURATION_NAMES
    if not is_name or not re.fullmatch(r"[\w.-]+", previous) or not _is_secret_name(previous):
        return None
    if _OPTION.fullmatch(word) or any(each.is_attached and previous in each.options.split() for each in conventions):
        return None
    return _value_span(word, 0, len(word), previous)


def _value_span(text: str, start: int, end: int, name: str) -> _Span | None:
    if scheme := _SCHEME.match(text, start, end):
        start = scheme.end()
    return _Span(start, end, name.lstrip("-")) if _is_secret_value(text[start:end]) else None


def _in_text(text: str, depth: int) -> list[_Span]:
    """Of two findings that overlap, the first stands."""
    found = list(_settings(text))
    shaped = [_Span(*match.span(1), label) for label, shape in _SHAPES for match in shape.finditer(text)]
    scripted = _in_script(text, depth) if re.search(r"\s", text) else []
    for more in ([span for span in shaped if _is_secret_value(text[span.start : span.end])], scripted):
        taken = {index for span in found for index in range(span.start, span.end)}
        for span in more:
            if taken.isdisjoint(range(span.start, span.end)):
                found.append(span)
                taken.update(range(span.start, span.end))
    return found


def _settings(text: str) -> Iterator[_Span]:
    """As in `--password=X`, `host=db password=X`, `?token=X`, `X-Api-Key: X` and `{"password": "X"}`."""
    position = 0
    while setting := _SETTING.search(text, position):
        position = setting.end()
        # The user in `https://token:X@host` and the host in `auth:8080` are no settings.
        is_address = setting["sign"] == ":" and _REST_OF_ADDRESS.match(text, position)
        if _is_secret_name(setting["name"]) and not is_address:
            start, end = _value_of(setting, text)
            if span := _value_span(text, start, end, setting["name"].removeprefix("-D")):
                position = end
                yield span


def _value_of(setting: re.Match[str], text: str) -> tuple[int, int]:
    start, name = setting.end(), setting["name"]
    is_whole_word = setting.start() == 0 and setting["sign"] == "=" and name.lower() not in ("password", "pwd")
    if is_whole_word:
        return start, len(text)
    if quoted := _QUOTED.match(text, start):
        return start + 1, quoted.end() - 1
    before = text[setting.start() - 1 : setting.start()]
    if before in ("", "="):
        following = _NEXT_SETTING.search(text, start) if setting["sign"] == "=" else None
        return start, following.start() if following else len(text)
    scheme = _SCHEME.match(text, start)
    end = re.compile(f"[{_ENDS_OF_VALUES.get(before, _BLANKS)}]").search(text, scheme.end() if scheme else start)
    return start, end.start() if end else len(text)


def _in_script(script: str, depth: int) -> list[_Span]:
    if depth == _DEEPEST_SCRIPT:
        return []
    found: list[_Span] = []
    for command in split_script(script):
        for position, start, end, label in _in_command([word.text for word in command], depth + 1):
            spans = command[position].spans
            found.append(_Span(spans[start][0], spans[end - 1][1], label))
    # A credential that a substitution is part of covers those inside the substitution.
    apart: list[_Span] = []
    for span in sorted(found):
        if not apart or span.start >= apart[-1].end:
            apart.append(span)
    return apart
