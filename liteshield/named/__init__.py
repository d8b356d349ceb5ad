"""Sandboxes that `liteshield run -d --name` has started. Each has its own manager, and no daemon knows them all."""
