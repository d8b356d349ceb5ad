"""Repeats a test in other engines and network modes, without namespaces, and with the sanitised services.

A test that uses the `sandbox` fixture runs once as it is written, and once for each name in its closest `also_under`
marker. Those runs are slow, except the ones that an `always_under` marker names. `not_under` leaves runs out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pytest

OTHER_MODES = ("switch", "stack")
HOST_MODES = ("host-proxy", "host-switch")
SANITISED_MODES = ("sanitised", "sanitised-stack")


@dataclass(frozen=True)
class Setting:
    engine: str | None = None
    """For a policy that names none."""
    mode: str = "proxy"
    """Takes the place of `mode: proxy`."""
    sanitised: bool = False
    has_namespaces: bool = True

    def applied_to(self, policy: dict[str, Any]) -> dict[str, Any]:
        defaults: dict[str, Any] = {"engine": self.engine} if self.engine else {}
        if self.engine == "host" and "users" in policy:
            defaults["capabilities"] = ["chown", "dac_override", "fowner", "kill", "setgid", "setuid"]
        if policy.get("network", {}).get("mode") == "proxy":
            policy = policy | {"network": policy["network"] | {"mode": self.mode}}
        return policy | {key: value for key, value in defaults.items() if key not in policy}


SETTINGS = {
    "plain": Setting(),
    "switch": Setting(mode="switch"),
    "stack": Setting(mode="stack"),
    "no-namespaces": Setting(has_namespaces=False),
    "kvm": Setting(engine="kvm"),
    "host-proxy": Setting(engine="host"),
    "host-switch": Setting(engine="host", mode="switch"),
    "sanitised": Setting(sanitised=True),
    "sanitised-stack": Setting(mode="stack", sanitised=True),
    "sanitised-host-switch": Setting(engine="host", mode="switch", sanitised=True),
}


def parametrise(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("also_under")
    if marker and "sandbox_setting" in metafunc.fixturenames:
        metafunc.parametrize("sandbox_setting", list(_runs(marker.args, _named(metafunc.definition, "always_under"))))


def is_left_out(item: pytest.Item) -> bool:
    setting = item.callspec.params.get("sandbox_setting") if hasattr(item, "callspec") else None
    return any(setting == SETTINGS[name] for name in _named(item, "not_under"))


def _runs(names: tuple[str, ...], always: set[str]) -> Iterator[Any]:
    yield pytest.param(SETTINGS["plain"], id="plain")
    for name in names:
        yield pytest.param(SETTINGS[name], id=name, marks=() if name in always else pytest.mark.slow)


def _named(item: pytest.Item, marker: str) -> set[str]:
    return {name for each in item.iter_markers(marker) for name in each.args}
