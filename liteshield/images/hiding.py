"""Keeps the cache of images from the host engine's workloads, whether or not they have an image.

Linux leaves a file's set-user-ID bit alone when it is written through a mapping, and no filter can tell that mapping
from another. So such a workload could rewrite a seal.
"""

import os

from liteshield.compiler.covering import cover
from liteshield.compiler.plan import Plan
from liteshield.images import cache


def without_image_cache(plan: Plan) -> Plan:
    return cover(plan, cache.location(), "the cache of images")


def could_forge_seals(plan: Plan) -> bool:
    return plan.engine == "host" and without_image_cache(plan).mounts != plan.mounts


def with_seals_safe(plan: Plan) -> Plan:
    """For a plan without images. The host engine can hide only what exists."""
    return without_image_cache(plan) if could_forge_seals(plan) and os.path.isdir(cache.location()) else plan
