"""Compares `network.http` by the requests that it lets through and what it adds to them, and `network.upstream`."""

from collections.abc import Iterable, Iterator, Sequence

from liteshield.compiler.plan import Plan, RequestRule
from liteshield.gateway import paths
from liteshield.policy.destinations import Destination, is_covered
from liteshield.policy.models import SecretWord
from liteshield.review.compare.change import Change, Gain
from liteshield.review.compare.secrets import source_of
from liteshield.system import host_facts

_KEY = "network.http"


def spell_requests(rule: RequestRule) -> str:
    methods = " and ".join(rule.methods) if rule.methods else "any request"
    return f"{methods} to {rule.host}" + (f" at {', '.join(rule.paths)}" if rule.paths else "")


def request_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    for rule in new.request_rules:
        earlier = [each for each in old.request_rules if each.host == rule.host]
        is_allowed = _is_within(rule, earlier) if earlier else _connects(old, rule.host)
        if not is_allowed:
            yield Gain(_KEY, f"sending {spell_requests(rule)}", rule.origin)
        yield from _header_gains(old, new, rule, earlier)
    kept = {rule.host for rule in new.request_rules}
    for host in dict.fromkeys(rule.host for rule in old.request_rules):
        if host not in kept and _connects(new, host) and _connects(old, host):
            yield Gain(_KEY, f"connecting to {host} past the gateway", new.network_origin)


def authority_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    """Whoever they vouch for gets the host's headers."""
    before, after = _authorities(old), _authorities(new)
    for rule in {rule.host: rule for rule in new.request_rules}.values():
        if rule.host in before and before[rule.host] != after[rule.host]:
            yield Gain(_KEY, f"trusting {after[rule.host]} for {rule.host}", rule.origin)


def upstream_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    if new.upstream and (not old.upstream or old.upstream[0] != new.upstream[0]):
        yield Gain("network.upstream", f"connecting through the proxy {new.upstream[0]}", new.upstream[1])
    elif old.upstream and not new.upstream and (new.egress or new.gateway):
        yield Gain("network.upstream", f"connecting past the proxy {old.upstream[0]}", new.network_origin)


def header_changes(old: Plan, new: Plan) -> Iterator[Change]:
    """Their text may be private, so only their names are given."""
    before, after = (
        {(rule.host, name, str(value)) for rule in plan.request_rules for name, value in rule.headers}
        for plan in (old, new)
    )
    common = {(host, name) for host, name, _ in before} & {(host, name) for host, name, _ in after}
    for host, name in sorted({(host, name) for host, name, _ in before ^ after} & common):
        yield Change("change", _KEY, f"the header {name} for {host} has another value")


def _header_gains(old: Plan, new: Plan, rule: RequestRule, earlier: Sequence[RequestRule]) -> Iterator[Gain]:
    """A workload that is shown a secret could send it itself, as it could any text."""
    shown = set(map(source_of, old.secrets))
    before, after = ({each.name: source_of(each) for each in plan.all_secrets} for plan in (old, new))
    for name, value in rule.headers:
        if not isinstance(value, SecretWord) or after[value.secret] in shown:
            continue
        source = after[value.secret]
        if not _is_within(rule, [each for each in earlier if (name.lower(), source) in _sent(each, before)]):
            yield Gain(_KEY, f"adding the host's {source}, as {name}, to {spell_requests(rule)}", rule.origin)


def _sent(rule: RequestRule, sources: dict[str, str]) -> set[tuple[str, str]]:
    return {(name.lower(), sources[value.secret]) for name, value in rule.headers if isinstance(value, SecretWord)}


def _connects(plan: Plan, host: Destination) -> bool:
    return is_covered(host, {destination for destination, _ in plan.egress})


def _is_within(rule: RequestRule, others: Sequence[RequestRule]) -> bool:
    """Whether for each of its methods and patterns, one of `others` allows as much."""
    return all(
        any(_has_method(other, method) and _has_path(other, pattern) for other in others)
        for method in _each(rule.methods)
        for pattern in _each(rule.paths)
    )


def _each(stated: tuple[str, ...] | None) -> Iterable[str | None]:
    return stated or [None]


def _has_method(rule: RequestRule, method: str | None) -> bool:
    return rule.methods is None or method in rule.methods


def _has_path(rule: RequestRule, pattern: str | None) -> bool:
    return rule.paths is None or (pattern is not None and any(paths.matches(each, pattern) for each in rule.paths))


def _authorities(plan: Plan) -> dict[Destination, str]:
    stated = {rule.host: host_facts.real_path(rule.ca) for rule in plan.request_rules if rule.ca}
    stated |= {rule.host: "whoever answers without TLS" for rule in plan.request_rules if not rule.uses_tls}
    return {rule.host: stated.get(rule.host, "the host's authorities") for rule in plan.request_rules}
