"""Finds what is dangerous in a policy, and what will break its program. It needs no root and no sandbox."""
