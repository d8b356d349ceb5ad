"""Keeps the cache of images from every workload that could write to it, whether or not it has an image.

A checksum counts only when a sandbox starts, so a writer could change the files of one that runs. In the host engine it
could also rewrite the checksum: Linux leaves a file's set-user-ID bit alone when it is written through a mapping.
"""

from liteshield.compiler.covering import cover
from liteshield.compiler.plan import Plan
from liteshield.images import cache
from liteshield.system import host_facts


def without_image_cache(plan: Plan) -> Plan:
    return cover(plan, cache.location(), "the cache of images")


def with_image_cache_safe(plan: Plan) -> Plan:
    """For a plan without images, whose launch will not make the cache if there is none."""
    can_write = any(mount.writes_host for mount in plan.mounts)
    return without_image_cache(plan) if can_write and host_facts.kind(cache.location()) else plan
