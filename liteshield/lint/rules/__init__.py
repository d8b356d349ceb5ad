"""The rules. Every module here is loaded."""
