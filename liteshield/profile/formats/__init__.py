"""Reads and writes the profiles of other tools."""
