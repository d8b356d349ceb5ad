"""Commands inside a running sandbox, for `exec` in all its forms and for the Python API.

`link` makes the sockets that a sandbox is launched with. `session` talks to the sandbox's housekeeper over them, in
`frames`. `relay` ties a command to a caller's descriptors, and `server` does that for a manager, in a confined process.
"""
