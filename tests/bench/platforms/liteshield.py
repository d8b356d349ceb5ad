"""LiteShield with default settings: as a compiled bundle, or through `liteshield run`."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from ..ports import LOOPBACK
from ..process import ENVIRONMENT, run
from ..workspace import Workspace

EXECUTABLE = Path(sys.executable).with_name("liteshield")


@dataclass
class LiteShield:
    workspace: Workspace
    directory: Path
    bundled: bool = True
    network_mode: str = "proxy"
    host_port: int = 0
    storage: str = "host"
    engine: str = "userspace"
    futex_slots: int = 0
    gateway: tuple[Path, Path] | None = None
    """The files of a token and of a certificate, if `host_port` is behind the gateway."""

    name = "LiteShield"

    def describe(self) -> str:
        return (
            f"a bundle that extends base, on the {self.engine} engine unless a row names another. "
            "Files are on a writable host mount with the default consistency and access, unless a row names another. "
            "Ports are published in proxy mode, "
            "and in the groups `stack` and `switch` in those modes, the first with the NAT service."
        )

    def without_bundle(self) -> Self:
        return replace(self, bundled=False)

    def in_mode(self, mode: str) -> Self:
        return replace(self, network_mode=mode)

    def reaching(self, port: int) -> Self:
        """With a way out to that port of the host's loopback."""
        return replace(self, host_port=port)

    def through_gateway(self, port: int, token: Path, certificate: Path) -> Self:
        return replace(self, host_port=port, gateway=(token, certificate))

    def on(self, storage: str) -> Self:
        """An `overlay` covers the whole workspace. A `tmpfs`, or a new `ext2` volume, is its folder `volume`."""
        if storage == "ext2":
            image = self.directory / "volume.img"
            self.directory.mkdir(exist_ok=True)
            image.unlink(missing_ok=True)
            run([str(EXECUTABLE), "volume", "create", str(image), "--size", "2G"])
        return replace(self, storage=storage)

    @contextmanager
    def prepare(self, command: Sequence[str], *ports: int, udp: bool = False) -> Iterator[list[str]]:
        bundle = self.directory / "-".join(
            [
                self.engine,
                self.storage,
                self.network_mode,
                "udp" if udp else "tcp",
                *map(str, (self.futex_slots, self.host_port, *ports)),
                *(["gateway", self.gateway[0].parent.name] if self.gateway else []),
            ]
        )
        policy = bundle.with_suffix(".yaml")
        if not bundle.exists():
            self.directory.mkdir(exist_ok=True)
            policy.write_text(json.dumps(self._policy(ports, "/udp" if udp else ""), indent=2))
            run([str(EXECUTABLE), "compile", str(policy), "-o", str(bundle)])
        if self.bundled:
            yield [str(bundle / "run"), *command]
        else:
            cache = f"XDG_CACHE_HOME={self.directory / 'cache'}"
            yield ["env", cache, str(EXECUTABLE), "run", "-p", str(policy), "--", *command]

    def _mounts(self) -> list[dict[str, str]]:
        root = str(self.workspace.root)
        host = {"path": root, "type": "host", "source": root, "mode": "rw"}
        image = f"{self.directory}/volume.img"
        return {
            "host": [host],
            "overlay": [{"path": root, "type": "overlay", "source": root}],
            "tmpfs": [host, {"path": f"{root}/volume", "type": "tmpfs"}],
            "ext2": [host, {"path": f"{root}/volume", "type": "ext2", "source": image, "mode": "rw"}],
        }[self.storage]

    def _policy(self, ports: Sequence[int], suffix: str) -> dict[str, object]:
        mounts = self._mounts()
        if self.network_mode == "switch":
            site = str(self.workspace.site)
            mounts.append({"path": site, "type": "host", "source": site, "consistency": "cached"})
        policy: dict[str, object] = {
            "version": 1,
            "extends": ["base"],
            "engine": self.engine,
            "scheduling": {"futex_slots": self.futex_slots} if self.futex_slots else {},
            "environment": ENVIRONMENT,
            "filesystem": mounts,
        }
        if self.gateway:
            headers = {"Authorization": {"secret": "token", "template": "Bearer {}"}}
            rule = {"host": f"host:{self.host_port}", "paths": ["/*"], "headers": headers, "ca": str(self.gateway[1])}
            policy["secrets"] = {"token": {"file": str(self.gateway[0])}}
            policy["network"] = {"mode": self.network_mode, "http": [rule]}
        elif ports or self.host_port:
            published = [f"{LOOPBACK}:{port}:{port}{suffix}" for port in ports]
            allowed = [f"host:{self.host_port}"] if self.host_port else []
            policy["network"] = {"mode": self.network_mode, "publish": published, "allow": allowed}
        return policy
