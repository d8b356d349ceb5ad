"""Runs the same work natively, in LiteShield and in gVisor, and compares the results.

A platform (platforms/) turns a command into the command that runs it there. A workload
(workloads/) runs something on a platform, checks the outcome and returns a sample. A row
(rows.py) gives a workload a name, a group and a unit. goals.py judges the rows, and reports/ presents them.

The platforms take turns within each row. Whatever a workload writes, temporary files too, is in one folder under TMPDIR
or /var/tmp, which every sandbox mounts from the host. CPU time is the whole machine's, without the clients', so nothing
else should run meanwhile. For the everyday jobs and `large-folders` it is that of the sandbox's own processes, without
kernel threads.
"""
