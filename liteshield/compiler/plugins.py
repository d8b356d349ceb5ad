"""Plans each plugin's process: its program, and a filter of what all plugins have and what it declares."""

from collections.abc import Sequence
from dataclasses import replace

from liteshield.compiler.plan import PLUGIN, Filter, Plan, Plugin, Setting
from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.catalogue import HostRule, catalogue
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.mount_models import PluginMount

MAX_PLUGINS = 16


def with_plugins(plan: Plan, policy: MergedPolicy) -> Plan:
    plugins = tuple(
        Plugin(path, mount.program, mount.arguments, tuple(sorted(set(mount.host_calls))), origin)
        for path, (mount, origin) in sorted(policy.filesystem.items())
        if isinstance(mount, PluginMount)
    )
    if len(plugins) > MAX_PLUGINS:
        message = f"a sandbox can have at most {MAX_PLUGINS} plugins"
        raise LiteShieldError(message, "let one serve several folders", plugins[MAX_PLUGINS].origin)
    filters = (Filter(plugin.process, _rules(plugin.host_calls), "kill") for plugin in plugins)
    settings = tuple(_setting(name, *stated) for name, stated in sorted(policy.services.items()))
    return replace(plan, plugins=plugins, filters=(*plan.filters, *filters), settings=settings)


def _setting(name: str, value: str, origin: Origin) -> Setting:
    service, key = name.split(".")
    return Setting(service, key, value, origin)


def _rules(declared: Sequence[str]) -> tuple[HostRule, ...]:
    """A declared call keeps the catalogue's checks of its arguments."""
    known = catalogue().host_rules[PLUGIN]
    unchecked = (
        HostRule(name, name, catalogue().syscalls[name].number, "The policy declares it", False, None, ((),))
        for name in declared
        if name not in known
    )
    return (*(rule for name, rule in known.items() if rule.always or name in declared), *unchecked)


def further_calls(plugin: Plugin) -> list[str]:
    """Those that it has only because it declares them."""
    known = catalogue().host_rules[PLUGIN]
    return [name for name in plugin.host_calls if not (name in known and known[name].always)]
