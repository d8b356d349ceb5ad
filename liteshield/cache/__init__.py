"""Keeps compiled plans, so that a repeated `liteshield run` needs neither the parsers nor the compiler.

A hit imports these modules and little else. Keep them free of `typing`, `pathlib`, `dataclasses` and the like.
"""
