"""When a service starts, counts as healthy, restarts and stops, and what it may use."""

from collections.abc import Iterator, Mapping

from liteshield.compiler.launching import CGROUP_LIMITS
from liteshield.docker_compose.secrets import WorkloadSecrets
from liteshield.docker_compose.service import Service, Settings
from liteshield.docker_compose.value import Value
from liteshield.errors import quoted
from liteshield.policy.values import parse_duration, parse_signal, spell_decimal

_CONDITIONS = ("service_started", "service_healthy", "service_completed_successfully")
_RESTARTS = {"no": None, "false": None, "none": None, "on-failure": "on-failure"}
_RESTARTS |= dict.fromkeys(("always", "unless-stopped", "any"), "always")
# Docker's defaults.
_CHECK_SECONDS = 30.0
_CHECK_RETRIES = 3
_CPU_PERIOD = 100_000
_MOST_FILES = 65536


def dependencies_of(service: Service, services: Mapping[str, Service]) -> dict[str, str]:
    """The condition for each workload that it waits for."""
    conditions = {}
    for name, condition, entry in _stated_dependencies(service):
        if name in services:
            conditions[services[name].name] = condition
            _say_what_differs(service, services[name], condition, entry)
        else:
            service.project.definition("services", name, entry)
            service.note("skipped", "{names} will not wait for a service that is left out", entry.origin, name)
    return conditions


def _stated_dependencies(service: Service) -> Iterator[tuple[str, str, Value]]:
    for entry in (*service["links"].items(), *service["volumes_from"].items()):
        if (name := entry.text().partition(":")[0]) != "container":
            yield name, _CONDITIONS[0], entry
    for name, entry in service["depends_on"].entries().items():
        if (condition := entry["condition"].text() or _CONDITIONS[0]) not in _CONDITIONS:
            raise entry.error(f"unknown condition {quoted(condition)}", f"use {', '.join(_CONDITIONS)}")
        if entry["required"].flag(default=True) or name in service.project.sections["services"]:
            yield name, condition, entry


def _say_what_differs(service: Service, other: Service, condition: str, entry: Value) -> None:
    if condition == "service_healthy" and not _test_of(other):
        other.note(
            "skipped", "{names} will count as ready at once, since an image's own health check is not run", entry.origin
        )
    if condition == "service_started" and _test_of(other):
        service.note("narrower", "{names} will also wait until the dependency is healthy", entry.origin, other.name)


def _test_of(service: Service) -> list[str]:
    check = service["healthcheck"]
    test = check["test"]
    words = [word.marked_text() for word in test.items()]
    if check["disable"].flag() or words in ([], [""]) or (test.is_list and words[0] == "NONE"):
        return []
    if not test.is_list:
        return ["/bin/sh", "-c", *words]
    if words[0] not in ("CMD", "CMD-SHELL") or len(words) == 1:
        raise test.error("a health check's list is CMD or CMD-SHELL and a command, or NONE", "start it with CMD")
    return words[1:] if words[0] == "CMD" else ["/bin/sh", "-c", *words[1:]]


def _healthcheck(service: Service, secrets: WorkloadSecrets, is_job: bool) -> Settings | None:
    check = service["healthcheck"]
    if not (words := _test_of(service)):
        return None
    if is_job:
        service.note("skipped", "{names} will have no health check, since a job has none", check.origin)
        return None
    interval = _seconds(check["interval"]) or _CHECK_SECONDS
    return {
        "command": secrets.words(words, check.origin),
        "interval": _spelt(interval),
        "timeout": _spelt(_seconds(check["timeout"]) or _CHECK_SECONDS),
        "retries": check["retries"].number() or _CHECK_RETRIES,
        # Docker's first check comes after one interval, and a composition's at once.
        "start_period": _spelt(max(_seconds(check["start_period"]), interval)),
    }


def _seconds(stated: Value) -> float:
    return stated.parsed(parse_duration) if stated.text() else 0


def _spelt(seconds: float) -> str:
    return f"{spell_decimal(seconds)}s"


def _restart(service: Service, is_job: bool) -> str | None:
    policy, stated = service["deploy"]["restart_policy"], service["restart"]
    kind, _, attempts = stated.text().lower().partition(":")
    if policy:
        kind, attempts = policy["condition"].text() or "any", policy["max_attempts"].text()
    if kind and kind not in _RESTARTS:
        raise (policy or stated).error(f"unknown restart policy {quoted(kind)}", "use no, always or on-failure")
    if attempts:
        service.note("skipped", "{names} will be restarted any number of times", (policy or stated).origin)
    if kind == "unless-stopped" and not is_job:
        message = "`unless-stopped` becomes `always` for {names}, so `compose stop` is forgotten after `down`"
        service.note("note", message, stated.origin)
    restart = _RESTARTS.get(kind)
    return "on-failure" if restart and is_job else restart


def _stop_signal(service: Service) -> str | None:
    stated = service["stop_signal"]
    try:
        return parse_signal(stated.text()).name.removeprefix("SIG") if stated.text() else None
    except ValueError:
        service.note("skipped", "{names} will be stopped with TERM", stated.origin, f"not {stated.text()}")
        return None


def lifecycle_of(service: Service, secrets: WorkloadSecrets, is_job: bool) -> Settings:
    grace = service["stop_grace_period"]
    if is_job and service.replicas > 1:
        service.note("skipped", "{names} will run once, since a job has no replicas", service.stated.origin)
    return {
        "job": is_job or None,
        "replicas": None if service.replicas == 1 or is_job else service.replicas,
        "healthcheck": _healthcheck(service, secrets, is_job),
        "restart": _restart(service, is_job),
        "stop_signal": _stop_signal(service),
        "stop_timeout": _spelt(_seconds(grace)) if grace.text() else None,
    }


def limits_of(service: Service) -> Settings:
    limits = service["deploy"]["resources"]["limits"]
    quota, period = service["cpu_quota"].number() or 0, service["cpu_period"].number() or _CPU_PERIOD
    files = service["ulimits"]["nofile"]
    counts = [each.number() for each in ([files["hard"], files["soft"]] if files.is_mapping else [files])]
    if counts[0] and not 0 < counts[0] <= _MOST_FILES:
        service.note("narrower", f"{{names}} may open only {_MOST_FILES:,} files", files.origin)
        counts[0] = _MOST_FILES
    resources = {
        "memory": _limit(limits["memory"].text(), service["mem_limit"].text()),
        "cpus": _limit(limits["cpus"].text(), service["cpus"].text(), spell_decimal(quota / period)),
        "pids": _limit(limits["pids"].text(), service["pids_limit"].text()),
        "nofile": counts[0] or None,
    }
    if any(resources[kind] for kind in CGROUP_LIMITS):
        message = "the limits of {names} need a cgroup, and `liteshield doctor` says whether you can make one"
        service.note("note", message, service.stated.origin)
    return {"resources": resources, "scheduling": {"cpus": service["cpuset"].text() or None}}


def _limit(*amounts: str) -> str | int | None:
    """Docker takes 0 and -1 for no limit."""
    amount = next((each for each in amounts if each.strip("0.") and not each.startswith("-")), None)
    return int(amount) if amount and amount.isascii() and amount.isdigit() and len(amount) < 20 else amount
