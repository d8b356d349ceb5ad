"""Runs the same work natively, in LiteShield and in gVisor, and compares the results.

A platform (platforms/) turns a command into the command that runs it there. A workload
(workloads/) runs something on a platform, checks the outcome and returns a sample. A row
(rows.py) gives a workload a name, a group and a unit. goals.py judges the rows, and reports/ presents them.
"""
