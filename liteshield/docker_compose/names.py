"""Chooses each workload's name. Docker resolves several names for a service, and a composition only one."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from liteshield.docker_compose.service import Service, plain_name

_HOST_SETTING = r"[\w.-]*(?:host|hostname|server|addr|address)"


def aliases_of(service: Service) -> Iterator[str]:
    yield from filter(None, [service["container_name"].text(), service["hostname"].text()])
    for network in service["networks"].entries().values():
        yield from (alias.text() for alias in network["aliases"].items())


def with_names_in_use(services: Mapping[str, Service]) -> dict[str, Service]:
    """A service keeps its name, unless the others know it only by an alias."""
    texts = {key: _settings_of(service) for key, service in services.items()}
    taken = {service.name for service in services.values()}
    named = {}
    for key, service in services.items():
        others = "\n".join(text for other, text in texts.items() if other != key)
        free = [alias.lower() for alias in aliases_of(service) if plain_name(alias) == alias.lower()]
        candidates = [service.name, *(alias for alias in free if alias not in taken)]
        name = next((each for each in candidates if _is_a_host_in(each, others)), service.name)
        taken.add(name)
        named[key] = replace(service, name=name)
        if name != key.lower():
            message = "only the new name resolves for {names}"
            named[key].note("narrower", message, service.stated.origin, f"was {key}")
    return named


def _settings_of(service: Service) -> str:
    words = (each for key in ("environment", "entrypoint", "command") for each in service[key].items())
    withheld = service.stated.variables.withheld
    return "\n".join(withheld.reveal(text) or text for text in (word.marked_text() for word in words))


def _is_a_host_in(name: str, text: str) -> bool:
    """As in a URL, before a port, or as the value of a setting like DB_HOST."""
    word = re.escape(name)
    forms = rf"(?://|@){word}(?![\w.-]|:\D)|(?<![\w./-]){word}:\d|^{_HOST_SETTING}={word}$"
    return name in text.lower() and bool(re.search(forms, text, re.IGNORECASE | re.MULTILINE))
