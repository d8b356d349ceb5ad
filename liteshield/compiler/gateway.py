"""What `network.http` means for the workload's own plan: the secrets that it loses, and whom it trusts."""

from collections.abc import Mapping
from dataclasses import replace

from liteshield.compiler.covering import conceal, read_only, with_mounts
from liteshield.compiler.gateway_code import find_code, find_python
from liteshield.compiler.plan import Gateway, Mount, Plan, RequestRule, Secret
from liteshield.compiler.record_table import record_table
from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.command import require_secrets
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.models import HttpRule, SecretWord
from liteshield.policy.root_image import root_image
from liteshield.system import host_facts
from liteshield.system.paths import within

_PLAIN_PORT = 80
_FOLDER = "/run/gateway"
TRUST_VIEWS = {
    "authority": f"{_FOLDER}/authority.pem",
    "authorities": f"{_FOLDER}/authorities.pem",
    "java_authorities": f"{_FOLDER}/authorities.p12",
}
"""The paths of the views that the launcher gets from the gateway. The first lacks the public authorities."""

_BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("npm_config_cafile", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"),
)
_JAVA_OPTION = f"-Djavax.net.ssl.trustStore={TRUST_VIEWS['java_authorities']}"
TRUST_VARIABLES: Mapping[str, str] = {
    **dict.fromkeys(_BUNDLE_VARIABLES, TRUST_VIEWS["authorities"]),
    "NODE_EXTRA_CA_CERTS": TRUST_VIEWS["authority"],
    "JAVA_TOOL_OPTIONS": _JAVA_OPTION,
    "_JAVA_OPTIONS": _JAVA_OPTION,
}


def plan_gateway(policy: MergedPolicy, secrets: tuple[Secret, ...]) -> Gateway | None:
    """`secrets` are all of the policy's."""
    if not policy.http:
        return None
    rules = tuple(_request_rule(*each) for each in policy.http)
    for rule in rules:
        require_secrets([value for _, value in rule.headers], policy.secrets, rule.origin, "a header")
    names = {name for rule in rules for name in rule.secret_names}
    gateway = Gateway(rules, tuple(secret for secret in secrets if secret.name in names))
    _check_network(policy, gateway)
    _check_authorities(gateway)
    for secret in gateway.secrets:
        _check_kept_outside(secret, policy, [other for other in secrets if other.name not in names])
    return gateway


def _request_rule(rule: HttpRule, origin: Origin) -> RequestRule:
    uses_tls = rule.host.first_port != _PLAIN_PORT if rule.tls is None else rule.tls
    return RequestRule(rule.host, uses_tls, rule.methods, rule.paths, tuple(rule.headers.items()), rule.ca, origin)


def with_gateway(plan: Plan, policy: MergedPolicy) -> Plan:
    """Adds the mounts and variables that go with the plan's gateway, unless it has them already."""
    if not plan.gateway:
        return plan
    for secret in (secret for secret in plan.gateway.secrets if secret.kind == "file"):
        plan = _without_file(plan, secret)
    plan = _with_code_safe(plan)
    authorities = sorted({host_facts.real_path(rule.ca) for rule in plan.request_rules if rule.ca})
    plan = read_only(plan, authorities, "the `ca` of network.http") if authorities else plan
    if not any(rule.uses_tls for rule in plan.request_rules):
        return plan
    return _with_trust(plan, policy)


def without_trust(plan: Plan) -> Plan:
    """For comparing plans, in which those views and variables permit nothing."""
    if not plan.gateway:
        return plan
    mounts = tuple(mount for mount in plan.mounts if not (mount.type == "generated" and mount.data in TRUST_VIEWS))
    environment = tuple((name, value) for name, value in plan.environment if TRUST_VARIABLES.get(name) != value)
    return replace(plan, mounts=mounts, environment=environment)


def _check_network(policy: MergedPolicy, gateway: Gateway) -> None:
    host = gateway.rules[0].host
    if policy.network_mode == "none":
        message = f"{host} is allowed, but the network mode is none ({policy.network_origin or 'the default'})"
        hint = "set network.mode to proxy, or drop inherited rules with `replace: [network.http]`"
        raise LiteShieldError(message, hint, gateway.origin)
    if policy.tap:
        message = f"the gateway of network.http cannot share the tap {policy.tap.name} with the workload"
        raise LiteShieldError(message, "leave network.tap out, or put the host in network.allow", gateway.origin)
    if len(gateway.hosts) > (most := record_table()["bounds"]["MAX_GATEWAY_HOSTS"]):
        raise LiteShieldError(f"network.http takes at most {most} hosts", "remove some", gateway.rules[-1].origin)


def _check_authorities(gateway: Gateway) -> None:
    """A connection is verified before any request on it is known, so its host has one `ca` and one `tls`."""
    for host, rules in gateway.hosts.items():
        stated = [rule for rule in rules if rule.ca]
        for rule in (rule for rule in rules if rule.uses_tls != rules[0].uses_tls):
            message = f"{host} already has another `tls` ({rules[0].origin})"
            raise LiteShieldError(message, "give each of its rules the same", rule.origin)
        if stated and not rules[0].uses_tls:
            raise LiteShieldError(f"{host} is plain HTTP, which has no use for `ca`", "leave it out", stated[0].origin)
        for rule in stated:
            if rule.ca != stated[0].ca:
                message = f"{host} already has another `ca` ({stated[0].origin})"
                raise LiteShieldError(message, "put all of the host's authorities in one file", rule.origin)


def _check_kept_outside(secret: Secret, policy: MergedPolicy, shown: list[Secret]) -> None:
    subject = f"network.http keeps the secret {secret.name} from the workload"
    if secret.variable:
        hint = f"leave `env` out; if the program insists, set {secret.variable} to any text under `environment`"
        raise LiteShieldError(f"{subject}, so it cannot go in a variable", hint, secret.origin)
    if any(isinstance(word, SecretWord) and word.secret == secret.name for word in policy.command):
        raise LiteShieldError(f"{subject}, so it cannot go in the command", "pass any text", policy.command_origin)
    for other in shown:
        if (other.kind, other.source) == (secret.kind, secret.source):
            raise LiteShieldError(f"{subject}, and {other.name} would show it", "remove one of the two", other.origin)


def _without_file(plan: Plan, secret: Secret) -> Plan:
    concealed = conceal(plan, secret.source, f"the secret {secret.name}")
    if plan.engine == "host" and concealed.mounts != plan.mounts:
        # There a cover lies on the file itself, and so goes when the host puts a new file in its place.
        message = f"a mount holds the file of the secret {secret.name}, and the host engine cannot keep that hidden"
        raise LiteShieldError(message, "keep the file outside the mounts, or set engine: userspace", secret.origin)
    return concealed


def _with_code_safe(plan: Plan) -> Plan:
    """A project's folder may hold the installation. Writing to a library there would change the running gateway."""
    if not any(mount.writes_host for mount in plan.mounts):
        return plan
    try:
        code = [host_facts.real_path(str(path)) for path in find_code(None).values()]
    except LiteShieldError:
        return plan  # A launch says what is missing.
    return read_only(plan, [*code, *find_python()], "the gateway's code")


def _with_trust(plan: Plan, policy: MergedPolicy) -> Plan:
    """A variable that the policy sets stays as it is."""
    assert plan.gateway
    for path, (mount, origin) in policy.filesystem.items():
        if within(path, _FOLDER) or (mount.type in ("view", "hidden") and within(_FOLDER, path)):
            message = f"the gateway's certificates in {_FOLDER} collide with the mount at {path}"
            raise LiteShieldError(message, "move the mount", origin)
    mounted = {mount.path for mount in plan.mounts}
    views = [Mount("generated", path, plan.gateway.origin, kind) for kind, path in TRUST_VIEWS.items()]
    taken = {*policy.environment, *(secret.variable for secret in plan.secrets)}
    # Java reads both variables. The second also overrules its command line, so it is for where the first may be in use.
    is_first_in_use = "JAVA_TOOL_OPTIONS" in taken or root_image(policy.filesystem)
    taken.add("JAVA_TOOL_OPTIONS" if is_first_in_use else "_JAVA_OPTIONS")
    added = [(name, value) for name, value in TRUST_VARIABLES.items() if name not in taken]
    plan = with_mounts(plan, [view for view in views if view.path not in mounted])
    return replace(plan, environment=tuple(sorted((*plan.environment, *added))))
