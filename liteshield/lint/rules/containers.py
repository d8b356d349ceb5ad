"""What `liteshield-oci` would refuse, or would not do as a container's author expects."""

import ipaddress
from collections.abc import Iterator

from liteshield.errors import LiteShieldError
from liteshield.lint.rule import Problem, Subject, rule
from liteshield.oci.policies import PRESET, narrowing


@rule("unfit-for-container", "warning", "A policy that extends `container` would not work under `liteshield-oci`")
def unfit_for_container(subject: Subject) -> Iterator[Problem]:
    """The runtime refuses it, or it publishes a port on the container's loopback, which the engine cannot reach."""
    if subject.workloads or PRESET not in subject.layer.policy.extends:
        return
    try:
        narrowing(subject.policy)
    except LiteShieldError as error:
        yield Problem(error.message, error.hint, error.origin)
    for port, origin in subject.policy.publish.items():
        if ipaddress.ip_address(port.host_address).is_loopback:
            suffix = "/udp" if port.protocol == "udp" else ""
            hint = f'write "0.0.0.0:{port.port}:{port.port}{suffix}", and choose the host\'s port in the engine'
            yield Problem(
                f"{port.host_endpoint} is the container's own loopback, which `-p` cannot reach", hint, origin
            )
