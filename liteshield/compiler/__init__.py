"""From a merged policy to a plan, and from a plan to filters and bundles."""
