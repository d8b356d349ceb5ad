"""The scalars of `network.http` and `network.upstream`. Each parser raises `ValueError(message, hint)`."""

import re

from liteshield.errors import quoted
from liteshield.gateway import headers, paths
from liteshield.policy.destinations import HOST_NAME, Destination, parse_destination

METHOD = r"[A-Z][A-Z_-]{0,31}"
HEADER_NAME = r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,256}"
_ENDPOINT = r"(\[[^\]/]*\]|[^:\[\]/]+)(?::([0-9]{1,9}))?"
_LONGEST_VALUE = 16384


def parse_host(text: str) -> Destination:
    hint = 'write NAME or NAME:PORT, as in "api.example.org", and put a path under `paths`'
    destination = _parse_endpoint(text, 443, hint)
    is_loopback = destination.kind == "cidr" and destination.network.is_loopback
    if is_loopback or destination.target == "localhost" or destination.is_on_own_loopback:
        hint = f"for the host's loopback, write {HOST_NAME}:{destination.first_port}"
        raise ValueError(f"{quoted(text)} is the sandbox's own loopback", hint)
    return destination


def site_of(destination: Destination) -> str:
    """The name or the address by which clients and certificates know a destination of `parse_host`."""
    return HOST_NAME if destination.kind == "host" else destination.host.strip("[]")


def parse_upstream(text: str) -> str:
    """Returns it in one spelling."""
    if "@" in text:
        raise ValueError("a policy cannot hold a proxy's login", "name a local relay that adds it")
    hint = 'write http://NAME:PORT, as in "http://proxy.example.org:3128"'
    if not text.lower().startswith("http://"):
        raise ValueError(f"{quoted(text)} is not the URL of an HTTP proxy", hint)
    proxy = _parse_endpoint(text[len("http://") :].removesuffix("/"), 80, hint)
    return f"http://{'127.0.0.1' if proxy.kind == 'host' else proxy.host}:{proxy.first_port}"


def proxy_of(upstream: str) -> Destination:
    return parse_destination(upstream.removeprefix("http://"))


def parse_method(text: str) -> str:
    if not re.fullmatch(METHOD, text):
        raise ValueError(f"{quoted(text)} is not a method", "write it in upper case, as in GET")
    if text == "CONNECT":
        raise ValueError("the gateway opens no tunnels", "put the host in network.allow instead")
    return text


def parse_path_pattern(text: str) -> str:
    if "?" in text:
        raise ValueError(f"{quoted(text)} has a query, which is never matched", 'end it before the "?"')
    try:
        return paths.normalise(text)
    except paths.UnclearPathError as error:
        raise ValueError(f"the path {quoted(text)} {error}", 'write it as in "/v1/*"') from None


def parse_header_name(text: str) -> str:
    if not re.fullmatch(HEADER_NAME, text):
        raise ValueError(f"{quoted(text)} is not a header's name", "use letters, digits and hyphens")
    if headers.key_of(text.encode()) in headers.RESERVED:
        raise ValueError(f"the gateway writes the header {text} itself", "leave it out")
    return text


def check_header_value(name: str, text: str) -> None:
    """The message does not quote it, since it may be private."""
    if len(text) > _LONGEST_VALUE or not re.fullmatch("[ -~]*", text) or text != text.strip():
        hint = "write one line of printable ASCII, with no space at either end"
        raise ValueError(f"the value of {name} cannot go in a header", hint)


def _parse_endpoint(text: str, default_port: int, hint: str) -> Destination:
    match = re.fullmatch(_ENDPOINT, text)
    if not match or "*" in text:
        raise ValueError(f"{quoted(text)} is not one host", hint)
    return parse_destination(f"{match[1]}:{match[2] or default_port}")
