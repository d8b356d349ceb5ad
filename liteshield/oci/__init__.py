"""An OCI runtime that runs a bundle in the userspace engine. docs/reference/oci.md describes it."""
