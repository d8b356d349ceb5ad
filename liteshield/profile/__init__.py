"""Makes policies from workloads and from other formats, and unites them."""
