"""Makes policies from workloads and from other formats, unites them and compares them."""
