"""What every manager of sandboxes is made of: a composition's supervisor and a container's shim are both managers.

`sandbox` starts, measures, joins and updates one sandbox. `server` and `client` are the two ends of the control socket.
"""
