"""Compiles for the host engine, in which the kernel serves the workload behind a syscall table of its own."""
