"""What a run wrote to its overlays: keeping it, showing it, and applying it to the sources."""
