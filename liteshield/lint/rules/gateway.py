"""Entries of `network.http` and `network.upstream` that protect less than they seem to."""

from collections.abc import Iterator

from liteshield.lint.rule import Problem, Subject, rule
from liteshield.policy.destinations import Destination, is_covered
from liteshield.policy.http_rules import proxy_of


@rule("cleartext-secret", "error", "The gateway sends a secret to another machine without TLS")
def cleartext_secret(subject: Subject) -> Iterator[Problem]:
    for each in subject.plan.request_rules:
        if each.secret_names and not each.uses_tls and each.host.kind != "host":
            message = f"the secret {each.secret_names[0]} goes to {each.host} in plain HTTP"
            yield Problem(message, "use the server's port for TLS", each.origin)


@rule("bypassed-gateway", "warning", "An entry of allow may reach a host of network.http past its rules")
def bypassed_gateway(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    limited = [each for each in plan.request_rules if each.methods or each.paths]
    reads_names = plan.network_mode != "switch" or plan.upstream
    for destination, origin in plan.egress:
        is_wide = destination.kind == "cidr" and not destination.network.is_private
        if is_wide or (destination.kind == "name" and not reads_names):
            for host in {each.host: None for each in limited if each.host.kind == "name"}:
                if destination.protocol == "tcp" and _has_port(destination, host.first_port):
                    message = f"{destination} may lead to the address of {host}, where no rule of network.http applies"
                    yield Problem(message, "allow other servers by their names, under mode proxy", origin)


@rule("shadowed-destination", "warning", "An entry of allow is a host of network.http, or the upstream proxy")
def shadowed_destination(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    hosts = {each.host for each in plan.request_rules}
    for destination, origin in plan.egress:
        if destination in hosts:
            yield Problem(f"{destination} is reached only through the gateway", "remove it from network.allow", origin)
        elif plan.upstream and is_covered(destination, [_as_allowed(proxy_of(plan.upstream[0]))]):
            message = f"{destination} is the upstream proxy, which the workload never reaches itself"
            yield Problem(message, "allow the servers behind it instead", origin)


def _has_port(destination: Destination, port: int) -> bool:
    return destination.first_port <= port <= destination.last_port


def _as_allowed(proxy: Destination) -> Destination:
    is_on_host = proxy.target == "localhost" or (proxy.kind == "cidr" and proxy.network.is_loopback)
    return proxy._replace(kind="host", target="") if is_on_host else proxy
