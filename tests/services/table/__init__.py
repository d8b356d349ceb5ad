"""Packaged services by name, from one file for each kind."""

from tests.services.table import (
    access,
    applications,
    databases,
    files,
    mail,
    messaging,
    monitoring,
    names,
    proxies,
    web,
)

_KINDS = (web, proxies, applications, databases, messaging, names, monitoring, mail, access, files)
SERVICES = {name: service for kind in _KINDS for name, service in kind.SERVICES.items()}
