"""The ways to watch a workload. Each turns what it sees into the same events."""
