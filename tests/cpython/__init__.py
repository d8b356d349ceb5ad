"""Runs CPython's own tests natively and in the sandbox, and compares them case by case.

A module (modules.py) is one or more parts. A side (sides.py) runs a part through programs/driver.py, and
execution.py starts it again after each hang or crash. comparison.py holds the rules, known_failures.toml the excuses.
store.py keeps results, so that a run which is started again with the same `--keep` does only what is left.
"""
