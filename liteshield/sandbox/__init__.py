"""Sandboxes as children of a managing process, which can measure, join and update them while they run."""

from liteshield.sandbox.child import Child
from liteshield.sandbox.ledger import Outcome
from liteshield.sandbox.sandbox import Sandbox
from liteshield.sandbox.updates import RestartNeeded
from liteshield.sandbox.usage import Usage

__all__ = ["Child", "Outcome", "RestartNeeded", "Sandbox", "Usage"]
