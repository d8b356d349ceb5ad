"""Translates a Docker Compose file into a composition, for `compose import`."""
