"""Packaged services by name, from one file for each kind."""

from tests.services.table import access, applications, databases, mail, messaging, monitoring, names, proxies, web

_KINDS = (web, proxies, applications, databases, messaging, names, monitoring, mail, access)
SERVICES = {name: service for kind in _KINDS for name, service in kind.SERVICES.items()}
