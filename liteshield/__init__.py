"""LiteShield."""
