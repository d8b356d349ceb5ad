"""Where the servers under test listen."""

from tests.support.loopback import free_port

__all__ = ["LOOPBACK", "free_port"]

LOOPBACK = "127.0.0.1"
