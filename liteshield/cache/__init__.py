"""Keeps compiled plans, so that a repeated `liteshield run` starts no Python.

This package makes the entries. The `liteshield` program, in native/command/, names, signs and reads them.
"""
