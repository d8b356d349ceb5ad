"""Compares plugins by the program that runs and the host calls that it has. Their sources count as mounts."""

from collections import defaultdict
from collections.abc import Iterator

from liteshield.compiler.plan import Plan, Setting
from liteshield.compiler.plugins import further_calls
from liteshield.policy.kernel_settings import parse_cpus, spell_cpus
from liteshield.review.compare.change import Change, Gain
from liteshield.system import host_facts


def plugin_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    known = defaultdict(list)
    for plugin in old.plugins:
        known[host_facts.real_path(plugin.program)].append(set(further_calls(plugin)))
    for plugin in new.plugins:
        program = host_facts.real_path(plugin.program)
        if program not in known:
            yield Gain("filesystem", f"running the plugin {program} at {plugin.path}", plugin.origin)
        # One process must not get what two have between them.
        calls = set(further_calls(plugin))
        gained = min((calls - had for had in known.get(program, [set()])), key=len)
        for call in sorted(gained):
            yield Gain("filesystem", f"the host call {call} for the plugin at {plugin.path}", plugin.origin)


def plugin_changes(old: Plan, new: Plan) -> Iterator[Change]:
    before = {plugin.path: plugin for plugin in old.plugins}
    for plugin in new.plugins:
        for key in ("program", "arguments") if plugin.path in before else ():
            if getattr(before[plugin.path], key) != getattr(plugin, key):
                yield Change("change", "filesystem", f"`{key}` of {plugin.path}", plugin.origin)


def _service_cpus(plan: Plan) -> Iterator[tuple[Setting, set[int]]]:
    return ((setting, set(parse_cpus(setting.value))) for setting in plan.settings if setting.key == "cpus")


def setting_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    """Services work for the workload, so one can take it beyond `scheduling.cpus`."""
    if old.scheduling and old.scheduling.cpus:
        had = set(old.scheduling.cpus).union(*(cpus for _, cpus in _service_cpus(old)))
        for setting, cpus in _service_cpus(new):
            if further := tuple(sorted(cpus - had)):
                what = f"running {setting.service} on CPU {spell_cpus(further)}"
                yield Gain(f"services.{setting.service}.cpus", what, setting.origin)


def setting_changes(old: Plan, new: Plan) -> Iterator[Change]:
    before, after = ({f"{each.service}.{each.key}": each.value for each in plan.settings} for plan in (old, new))
    for key in sorted({*before, *after}):
        if before.get(key) != after.get(key):
            yield Change("change", f"services.{key}", f"{before.get(key, '(none)')} becomes {after.get(key, '(none)')}")
