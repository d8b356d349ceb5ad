"""From YAML to a merged policy in which every value knows its line."""
