"""An OCI runtime that runs a bundle in the userspace engine. docs/oci.md describes it."""
