"""Container images: reading them, unpacking them, and the defaults that they give a plan."""
