"""How long each command takes, at a usual size and at ten times that."""
