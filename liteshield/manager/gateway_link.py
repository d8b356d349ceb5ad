"""What a manager keeps of a workload's gateway, which the launcher starts and ends. Without one it keeps nothing."""

import hashlib
import select
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack

from liteshield.compiler.plan import Plan
from liteshield.compiler.record_table import Record, record
from liteshield.manager.secret_values import value_of
from liteshield.system.process import is_ready


class GatewayLink:
    """The manager makes the link itself, so that it can hand the workload's end to joined sandboxes too."""

    def __init__(self, plan: Plan, environment: Mapping[bytes, bytes], kept: ExitStack, given: ExitStack) -> None:
        """The workload's end is closed with `kept`, and the gateway's with `given`."""
        self._secrets = plan.gateway.secrets if plan.gateway else ()
        self._digests = self._digest(environment)
        self.launch_descriptors: tuple[int, ...] = ()
        if plan.gateway:
            workloads, gateways = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
            self.launch_descriptors = kept.enter_context(workloads).fileno(), given.enter_context(gateways).fileno()
        self.join_descriptors = self.launch_descriptors[:1]

    def launch_records(self) -> Iterator[Record]:
        if self.launch_descriptors:
            workloads, gateways = self.launch_descriptors
            yield record("gateway_link", workloads_end_fd=workloads, gateways_end_fd=gateways)

    def join_records(self) -> Iterator[Record]:
        for workloads in self.join_descriptors:
            yield record("gateway_link", workloads_end_fd=workloads, gateways_end_fd=None)

    def await_end(self, timeout: float) -> None:
        """For after the launcher has been killed. The gateway's sandbox holds the other end until it follows."""
        for workloads in self.join_descriptors:
            is_ready(workloads, timeout, select.POLLHUP)

    def secrets_changed(self, environment: Mapping[bytes, bytes]) -> bool:
        return self._digest(environment) != self._digests

    def _digest(self, environment: Mapping[bytes, bytes]) -> list[bytes]:
        return [hashlib.sha256(value_of(secret, environment) or b"").digest() for secret in self._secrets]
