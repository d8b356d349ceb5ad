"""Packaged services by name, from one file for each kind.

A service has its package's own configuration, except where that serves nothing, needs the host's passwords or asks the
internet. An entry's `files` and `configure` show each difference, and it gives the reason wherever the service lacks a
reload, a log or data.
"""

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
