"""Finds the syscalls that an ELF file can make, without running it."""
