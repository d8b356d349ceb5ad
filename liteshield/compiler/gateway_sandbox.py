"""The plan of the gateway's own sandbox, which the workload's launcher starts.

It has the base preset's files, the gateway's code and its secrets. It may reach only the hosts of `network.http`, and
can start no program. Whatever the workload's engine and mode are, it uses the userspace engine and `mode: proxy`.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import replace

from liteshield.compiler.covering import with_mounts
from liteshield.compiler.gateway_code import find_code, find_python
from liteshield.compiler.launching import as_gateway
from liteshield.compiler.plan import Gateway, Mount, Plan, RequestRule
from liteshield.compiler.planner import compile_without_digest
from liteshield.errors import Origin
from liteshield.gateway import settings
from liteshield.policy.command import pieces_of
from liteshield.policy.destinations import Destination
from liteshield.policy.http_rules import site_of
from liteshield.policy.loader import load_policy
from liteshield.policy.models import SecretWord

_SYSCALLS = ("@basic", "@memory", "@threads", "@signal", "@time", "@file-io", "@io-event", "@network-io")
_CODE = "/gateway/code"
_START = f"import sys; sys.path.append({_CODE!r}); from liteshield.gateway.main import main; main()"


def confinement_of(plan: Plan) -> Plan:
    """All of the gateway's plan that is the same on every host."""
    gateway = _gateway_of(plan)
    policy = replace(
        load_policy("base"),
        hostname="gateway",
        allow=dict.fromkeys(_SYSCALLS, gateway.origin),
        allow_origin=gateway.origin,
        network_mode="proxy",
        network_origin=gateway.origin,
        egress={host: rules[0].origin for host, rules in gateway.hosts.items()},
    )
    own = as_gateway(compile_without_digest(policy))
    return replace(own, secrets=gateway.secrets, upstream=plan.upstream, host_user=plan.host_user, digest=plan.digest)


def gateway_plan(plan: Plan) -> Plan:
    """With this installation's Python. Raises `LiteShieldError` if the libraries are missing."""
    gateway = _gateway_of(plan)
    python = find_python()[0]
    mounts = [
        *_python_mounts(gateway),
        *_code_mounts(gateway),
        *(_shown(_authority_path(gateway, rule.host), rule.ca, rule.origin) for rule in _verifiers(gateway) if rule.ca),
        Mount("view", settings.PATH, gateway.origin, _settings(gateway, plan.audit)),
    ]
    return replace(with_mounts(confinement_of(plan), mounts), command=(python, "-I", "-S", "-B", "-c", _START))


def header_words(gateway: Gateway) -> Iterator[str]:
    """The text of every header, as settings.py takes it. It may be private, so it is in no part that is cached."""
    for rules in gateway.hosts.values():
        yield from (piece for rule in rules for _, value in rule.headers for piece in pieces_of(value))


def _gateway_of(plan: Plan) -> Gateway:
    assert plan.gateway
    return plan.gateway


def _shown(path: str, source: str, origin: Origin) -> Mount:
    return Mount("host", path, origin, source, cached=True)


def _python_mounts(gateway: Gateway) -> list[Mount]:
    """The interpreter is named even where the preset shows it, so that a host that lacks it says so."""
    origin = Origin.named(f"the Python of the gateway for {gateway.origin}")
    return [_shown(path, path, origin) for path in find_python()]


def _code_mounts(gateway: Gateway) -> list[Mount]:
    origin = Origin.named(f"the code of the gateway for {gateway.origin}")
    if gateway.bundled:
        return [_shown(_CODE, gateway.bundled, origin)]
    found = find_code(gateway.origin)
    return [_shown(f"{_CODE}/{name}", os.path.realpath(path), origin) for name, path in found.items()]


def _verifiers(gateway: Gateway) -> list[RequestRule]:
    """For each host, the rule that states its `ca`, or else its first."""
    return [next((rule for rule in rules if rule.ca), rules[0]) for rules in gateway.hosts.values()]


def _authority_path(gateway: Gateway, host: Destination) -> str:
    return f"/gateway/ca/{list(gateway.hosts).index(host)}.pem"


def _settings(gateway: Gateway, audit: bool) -> str:
    hosts = [
        {
            "name": site_of(host),
            "port": host.first_port,
            "uses_tls": verifier.uses_tls,
            "ca": verifier.ca and _authority_path(gateway, host),
            "ca_origin": str(verifier.origin),
            "rules": list(map(_rule_settings, rules)),
        }
        for (host, rules), verifier in zip(gateway.hosts.items(), _verifiers(gateway), strict=True)
    ]
    secrets = {secret.name: {"path": secret.path, "origin": str(secret.origin)} for secret in gateway.secrets}
    return json.dumps({"hosts": hosts, "secrets": secrets, "audit": audit})


def _rule_settings(rule: RequestRule) -> dict[str, object]:
    headers = [
        (name, value.secret if isinstance(value, SecretWord) else None, len(pieces_of(value)))
        for name, value in rule.headers
    ]
    return {"methods": rule.methods, "paths": rule.paths, "headers": headers}
