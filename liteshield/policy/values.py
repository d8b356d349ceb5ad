"""The kinds of scalar in a policy. Each parser raises `ValueError(message, hint)`."""

import datetime
import ipaddress
import re
import signal
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator, WithJsonSchema
from pydantic_core import PydanticKnownError

from liteshield.errors import quoted, suggestion
from liteshield.policy import http_rules, spin, tap
from liteshield.policy.catalogue import catalogue
from liteshield.policy.destinations import SPELLING, Destination, Protocol, parse_destination, parse_protocol
from liteshield.policy.names import NAME, parse_name
from liteshield.policy.patterns import checked_pattern
from liteshield.policy.plugin_calls import parse_host_call

# KILL, and those that the launcher passes on to a workload.
_SIGNALS = ("TERM", "INT", "QUIT", "HUP", "USR1", "USR2", "WINCH", "ALRM", "ABRT", "CONT", "PWR", "KILL")
_PATH_MAX = 4096
_NAME_MAX = 255
_UMASK = "0?[0-7]{3}"
_HOSTNAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
_USER = r"[A-Za-z_][A-Za-z0-9_.-]{0,31}|[0-9]{1,10}(?::[0-9]{1,10})?"
_LARGEST_ID = 2**32 - 2
_SIZE = r"([0-9]{1,20}(?:\.[0-9]{1,20})?) ?(?:([KkMmGgTt])[Ii]?)?[Bb]?"
_NUMBER = r"0|[1-9][0-9]{0,19}|0[xX][0-9a-fA-F]{1,16}|0o[0-7]{1,22}"
_DECIMAL = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_SPAN = rf"({_DECIMAL}) ?(ms|s|m|h|d)"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SECRET_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ENDPOINT = r"(?:(\[[^\]%]*\]|[^:]*):)?([0-9]{1,9})"
_HTTP_TARGET = r"([0-9]{1,9})(/[!-~]{0,2000})?"
_PUBLISH = r"(?:(\[[^\]%]*\]|[^:]*):)?([0-9]{1,9}):([0-9]{1,9})(?:/(\w+))?"


class PublishedPort(NamedTuple):
    """A TCP port on the host that reaches `port` on the sandbox's loopback."""

    host_address: str
    host_port: int
    port: int

    @property
    def protocol(self) -> Protocol:
        """Not a field, because callers unpack a port into three."""
        return "tcp"

    @property
    def host_endpoint(self) -> str:
        address = f"[{self.host_address}]" if ":" in self.host_address else self.host_address
        return f"{address}:{self.host_port}" + ("/udp" if self.protocol == "udp" else "")

    def __str__(self) -> str:
        endpoint, slash, protocol = self.host_endpoint.partition("/")
        return f"{endpoint}:{self.port}{slash}{protocol}"


class PublishedUdpPort(PublishedPort):
    """Differs from the TCP port with the same numbers."""

    @property
    def protocol(self) -> Protocol:
        return "udp"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PublishedUdpPort) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((*self, self.protocol))


class Endpoint(NamedTuple):
    """A TCP port of the host's."""

    address: str
    port: int

    def __str__(self) -> str:
        return PublishedPort(self.address, self.port, self.port).host_endpoint


class HttpTarget(NamedTuple):
    """What a health check asks for on the workload's loopback."""

    port: int
    path: str

    def __str__(self) -> str:
        return f"{self.port}{self.path}"


def _word(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"{quoted(text)} holds a NUL character", "remove it: Linux ends the text there")
    return str(text)


def _variable_name(text: str) -> str:
    if not text or "=" in text:
        raise ValueError(f"{quoted(text)} is not a variable name", 'a name is not empty and holds no "="')
    return _word(text)


def _sandbox_path(text: str) -> str:
    if not _word(text).startswith("/"):
        raise ValueError(f"{quoted(text)} is not an absolute path", 'a path inside the sandbox starts with "/"')
    names = [name for name in text.split("/") if name not in ("", ".")]
    if ".." in names:
        raise ValueError(f'{quoted(text)} holds ".."', "write the path that it leads to")
    path = "/" + "/".join(names)
    encoded = path.encode(errors="surrogateescape")
    if len(encoded) >= _PATH_MAX or max(map(len, encoded.split(b"/"))) > _NAME_MAX:
        raise ValueError(f"{quoted(text)} is too long", "Linux allows 4,095 bytes in a path and 255 in a name")
    return path


def _host_path(text: str) -> str:
    if not text:
        raise ValueError("the path is empty", 'write "." for the folder itself')
    if text.partition("/")[0] == "~":
        raise ValueError(f'"~" is not expanded in {quoted(text)}', "write the whole path")
    return _word(text)


def is_hostname(text: str) -> bool:
    return bool(re.fullmatch(_HOSTNAME, text))


def _hostname(text: str) -> str:
    if not is_hostname(text):
        raise ValueError(f"{quoted(text)} is not a host name", "use up to 64 letters, digits, dots and hyphens")
    return text


def parse_umask(value: object) -> str:
    """Text, because YAML's versions disagree about which number 027 is."""
    if not isinstance(value, str) or not re.fullmatch(_UMASK, value):
        raise ValueError(f"{quoted(str(value))} is not a umask", 'write three octal digits in quotes, as in "027"')
    return value[-3:]


def _user(text: str) -> str:
    if not re.fullmatch(_USER, text):
        raise ValueError(f"{quoted(text)} is not a user", "write a name, a UID or UID:GID, as in www-data or 1000:1000")
    if not text[0].isdigit():
        return text
    numbers = [int(number) for number in text.split(":")]
    if max(numbers) > _LARGEST_ID:
        raise ValueError(f"{quoted(text)} is too large for a user", f"IDs go up to {_LARGEST_ID}")
    return ":".join(map(str, numbers))


def parse_size(text: str) -> int:
    match = re.fullmatch(_SIZE, text)
    if not match or ("." in text and not match[2]):
        raise ValueError(f"{quoted(text)} is not a size", "write bytes, or a number and K, M, G or T, as in 64M")
    size = int(Fraction(match[1]) * 1024 ** "BKMGT".index((match[2] or "B").upper()))
    if not 0 < size < 1 << 63:
        raise ValueError(f"the size {quoted(text)} is out of range", "leave it out for the kernel's default")
    return size


def spell_size(size: int) -> str:
    shift = max(shift for shift in (0, 10, 20, 30, 40) if size % (1 << shift) == 0)
    return f"{size >> shift}{' KMGT'[shift // 10]}".strip()


def parse_duration(text: str) -> float:
    """Seconds."""
    if re.fullmatch(_DECIMAL, text):
        return float(text)
    if not re.fullmatch(f"(?:{_SPAN} ?)+", text):
        raise ValueError(f"{quoted(text)} is not a duration", "write a number and ms, s, m or h, as in 500ms or 1m30s")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, text))


def spell_decimal(number: float) -> str:
    return f"{number:.3f}".rstrip("0").rstrip(".")


def spell_duration(seconds: float) -> str:
    unit = next((unit for unit in "hm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{spell_decimal(seconds / _SECONDS[unit])}{unit}"


def _timeout(text: str) -> float:
    if not 0 < (seconds := round(parse_duration(text), 3)) < 1e9:
        raise ValueError(f"the timeout {quoted(text)} is out of range", "use 1ms or more, or leave it out for none")
    return seconds


def _memory(text: str) -> int:
    if (size := parse_size(text)) < 4 << 20:
        raise ValueError(f"{quoted(text)} is too little memory for a sandbox", "use 4M or more")
    return size


def _cpus(text: str) -> float:
    if not re.fullmatch(f"(?:{_DECIMAL})(?:[eE][-+]?[0-9]{{1,2}})?", text) or not 0.01 <= float(text) <= 8192:
        raise ValueError(f"{quoted(text)} is not a number of CPUs", "write 0.01 or more, as in 0.5 or 2")
    return round(float(text), 3)


def _count(what: str, lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        # JSON has one type for 64 and 64.0, and some of its writers give the second.
        if not re.fullmatch(r"[0-9]{1,9}(\.0+)?", text) or not lowest <= float(text) <= highest:
            raise ValueError(f"{quoted(text)} is not {what}", f"write a whole number from {lowest} to {highest}")
        return int(float(text))

    return parse


def _secret_name(text: str) -> str:
    if not re.fullmatch(_SECRET_NAME, text):
        raise ValueError(f"{quoted(text)} is not a secret's name", 'use up to 128 letters, digits, "_", "-" and "."')
    return text


def template_pieces(template: str) -> list[str]:
    """The text around each `{}`, in which `{{}}` stands for the two braces themselves."""
    marked = re.sub(r"\{\{\}\}|\{\}", lambda braces: "\0" if braces[0] == "{}" else "{}", template)
    return marked.split("\0")


def _template(text: str) -> str:
    if len(template_pieces(_word(text))) < 2:
        raise ValueError("the template has no place for the secret", 'write {} where it goes, as in "--password={}"')
    return text


def _syscall_selector(text: str) -> str:
    known = catalogue()
    if text in known.syscalls or text in known.groups:
        return text
    if text.startswith("@"):
        hint = suggestion(text, known.groups) or f"the groups are {', '.join(known.groups)}"
        raise ValueError(f"unknown syscall group {quoted(text)}", hint)
    hint = suggestion(text, [*known.syscalls, *known.groups]) or "use the x86-64 name, one to an entry"
    raise ValueError(f"unknown syscall {quoted(text)}", hint)


def _syscall_name(text: str) -> str:
    if text.startswith("@"):
        raise ValueError(f"the group {quoted(text)} cannot have conditions", "name one syscall")
    return _syscall_selector(text)


def _argument_index(text: str) -> int:
    if not re.fullmatch("[0-5]", text):
        raise ValueError(f"{quoted(text)} is not the index of an argument", "a syscall's arguments count from 0 to 5")
    return int(text)


def _argument_value(text: str) -> int:
    if not re.fullmatch(_NUMBER, text) or int(text, 0) >> 64:
        raise ValueError(f"{quoted(text)} is not an unsigned 64-bit number", "write it as in 10, 0x1f or 0o755")
    return int(text, 0)


def _date(text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text if re.fullmatch(_DATE, text) else "")
    except ValueError:
        raise ValueError(f"{quoted(text)} is not a date", "write YYYY-MM-DD") from None


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("the text is empty", "a suppression names its rule and gives a reason")
    return text


def parse_published_port(text: str) -> PublishedPort:
    match = re.fullmatch(_PUBLISH, text)
    if not match:
        hint = 'write [HOST_IP:]HOST_PORT:PORT[/udp], as in "8080:80" or "[::1]:8080:80"'
        raise ValueError(f"{quoted(text)} is not a port to publish", hint)
    address, host_port, port, protocol = match.groups()
    for number in (host_port, port):
        if not 0 < int(number) < 1 << 16:
            raise ValueError(f"port {number} is out of range", "ports go from 1 to 65535")
    try:
        host = ipaddress.ip_address("127.0.0.1" if address is None else address.strip("[]"))
    except ValueError:
        hint = "use 127.0.0.1 for this host only, or 0.0.0.0 for every interface"
        raise ValueError(f"{quoted(address)} is not a numeric IP address", hint) from None
    kind = PublishedUdpPort if parse_protocol(protocol) == "udp" else PublishedPort
    return kind(str(host), int(host_port), int(port))


def _version(text: str) -> int:
    if text != "1":
        raise ValueError(f"unknown policy version {quoted(text)}", "this LiteShield reads `version: 1`")
    return 1


def parse_signal(text: str) -> signal.Signals:
    """Raises `ValueError(message, hint)`."""
    known = {spelling: signal.Signals[f"SIG{name}"] for name in _SIGNALS for spelling in (name, f"SIG{name}")}
    known |= {str(number.value): number for number in known.values()}
    if text.upper() not in known:
        close = suggestion(text.upper().removeprefix("SIG"), map(str.lower, _SIGNALS))
        hint = re.sub('".*"', lambda word: word[0].upper(), close) or f"use one of {', '.join(_SIGNALS)}"
        raise ValueError(f"{quoted(text)} is not a signal that a workload can be sent", hint)
    return known[text.upper()]


def _workload_name(text: str) -> str:
    if parse_name(text) in ("host", "localhost") or text.isdigit():
        raise ValueError(f"a workload cannot be named {quoted(text)}", "network.allow would take it for an address")
    return text


def _interval(text: str) -> float:
    if (seconds := parse_duration(text)) < 0.01:
        raise ValueError(f"{quoted(text)} is too short", "use 10ms or more")
    return seconds


def _endpoint(text: str) -> Endpoint:
    if not (match := re.fullmatch(_ENDPOINT, text)):
        raise ValueError(f"{quoted(text)} is not an address and a port", "write [HOST_IP:]PORT, as in 127.0.0.1:9464")
    published = parse_published_port(f"{text}:{match[2]}")
    return Endpoint(published.host_address, published.host_port)


def _http_target(text: str) -> HttpTarget:
    if not (match := re.fullmatch(_HTTP_TARGET, text)):
        hint = 'write PORT[/PATH], as in "8000/health", with %20 for a space and likewise for what is not ASCII'
        raise ValueError(f"{quoted(text)} is not a port and a path", hint)
    return HttpTarget(_count("a port", 1, 65535)(match[1]), match[2] or "/")


def from_text(parse: Callable[[str], object]) -> PlainValidator:
    def validate(value: object) -> object:
        if not isinstance(value, str | int):
            raise PydanticKnownError("string_type")
        return parse(str(value))

    return PlainValidator(validate)


def _string(**constraints: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", **constraints})


class _SelectorSchema:
    """Lists the catalogue's names when a schema is asked for, so that editors complete them."""

    def __get_pydantic_json_schema__(self, _core_schema: object, _handler: object) -> dict[str, object]:
        return {"type": "string", "enum": [*catalogue().groups, *sorted(catalogue().syscalls)]}


_ANY_NUMBER = WithJsonSchema({"type": ["integer", "string"], "minimum": 0, "pattern": f"^(?:{_NUMBER})$"})
_COUNT = WithJsonSchema({"type": "integer", "minimum": 1})
_ANY_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean", "null"]})

Content = Annotated[str, from_text(str), _ANY_SCALAR]
Word = Annotated[str, from_text(_word), _ANY_SCALAR]
VariableName = Annotated[str, from_text(_variable_name), _string()]
SandboxPath = Annotated[str, from_text(_sandbox_path), _string(pattern="^/")]
HostPath = Annotated[str, from_text(_host_path), _string(minLength=1)]
HidePattern = Annotated[str, from_text(checked_pattern), _string(minLength=1)]
Umask = Annotated[str, PlainValidator(parse_umask), _string(pattern=f"^{_UMASK}$")]
Hostname = Annotated[str, from_text(_hostname), _string(pattern=f"^{_HOSTNAME}$")]
User = Annotated[str, from_text(_user), WithJsonSchema({"type": ["string", "integer"], "pattern": f"^(?:{_USER})$"})]
Size = Annotated[int, from_text(parse_size), WithJsonSchema({"type": ["string", "integer"], "pattern": f"^{_SIZE}$"})]
Memory = Annotated[int, from_text(_memory), WithJsonSchema({"type": ["string", "integer"], "pattern": f"^{_SIZE}$"})]
Cpus = Annotated[float, from_text(_cpus), WithJsonSchema({"type": "number", "minimum": 0.01})]
Tasks = Annotated[int, from_text(_count("a number of processes", 1, 4_000_000)), _COUNT]
OpenFiles = Annotated[int, from_text(_count("a number of open files", 8, 65536)), _COUNT]
Timeout = Annotated[float, from_text(_timeout), WithJsonSchema({"type": ["string", "number"]})]
SecretName = Annotated[str, from_text(_secret_name), _string(pattern=f"^{_SECRET_NAME}$")]
Template = Annotated[str, from_text(_template), _string(pattern=r"\{\}")]
SyscallSelector = Annotated[str, from_text(_syscall_selector), _SelectorSchema()]
SyscallName = Annotated[str, from_text(_syscall_name), _string(pattern="^[a-z0-9_]+$")]
ArgumentIndex = Annotated[int, from_text(_argument_index), WithJsonSchema({"enum": [0, 1, 2, 3, 4, 5]})]
ArgumentValue = Annotated[int, from_text(_argument_value), _ANY_NUMBER]
Date = Annotated[datetime.date, from_text(_date), _string(format="date")]
Filled = Annotated[str, from_text(_filled), _string(minLength=1)]
Allow = Annotated[Destination, from_text(parse_destination), _string(pattern=f"^{SPELLING}$")]
Publish = Annotated[PublishedPort, from_text(parse_published_port), _string(pattern=f"^{_PUBLISH}$")]
HttpHost = Annotated[Destination, from_text(http_rules.parse_host), _string(minLength=1)]
HttpMethod = Annotated[str, from_text(http_rules.parse_method), _string(pattern=f"^{http_rules.METHOD}$")]
HttpPath = Annotated[str, from_text(http_rules.parse_path_pattern), _string(pattern="^/")]
HeaderName = Annotated[str, from_text(http_rules.parse_header_name), _string(pattern=f"^{http_rules.HEADER_NAME}$")]
Upstream = Annotated[str, from_text(http_rules.parse_upstream), _string(pattern="^[Hh][Tt][Tt][Pp]://")]
TapName = Annotated[str, from_text(tap.parse_name), _string(pattern=f"^{tap.NAME}$")]
TapAddress = Annotated[str, from_text(tap.parse_interface), _string()]
TapHost = Annotated[str, from_text(tap.parse_host), _string()]
HostCall = Annotated[str, from_text(parse_host_call), _string(pattern="^[a-z0-9_]+$")]
Spin = Annotated[
    str, from_text(spin.parse_spin), WithJsonSchema({"type": ["string", "integer"], "pattern": f"^(?:{spin.SPIN})$"})
]
Version = Annotated[int, from_text(_version), WithJsonSchema({"const": 1})]
Name = Annotated[str, from_text(parse_name), _string(pattern=f"^{NAME}$")]
WorkloadName = Annotated[str, from_text(_workload_name), _string(pattern=f"^{NAME}$")]
Signal = Annotated[signal.Signals, from_text(parse_signal), WithJsonSchema({"type": ["string", "integer"]})]
Duration = Annotated[float, from_text(parse_duration), WithJsonSchema({"type": ["string", "number"]})]
Interval = Annotated[float, from_text(_interval), WithJsonSchema({"type": ["string", "number"]})]
Port = Annotated[int, from_text(_count("a port", 1, 65535)), _COUNT]
HttpCheck = Annotated[
    HttpTarget,
    from_text(_http_target),
    WithJsonSchema({"type": ["string", "integer"], "pattern": f"^{_HTTP_TARGET}$"}),
]
Listen = Annotated[
    Endpoint, from_text(_endpoint), WithJsonSchema({"type": ["string", "integer"], "pattern": f"^{_ENDPOINT}$"})
]
Replicas = Annotated[int, from_text(_count("a number of replicas", 1, 100)), _COUNT]
Retries = Annotated[int, from_text(_count("a number of retries", 1, 1_000_000)), _COUNT]
