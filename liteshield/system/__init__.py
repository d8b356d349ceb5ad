"""Raw syscalls, folders and facts about the host. Nothing here imports another part of LiteShield."""
