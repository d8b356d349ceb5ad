"""What this host supports, found by trying it."""
