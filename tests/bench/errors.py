"""The benchmark's one error type."""


class BenchError(Exception):
    """Work did not run or gave a wrong result, so it has no figure."""
