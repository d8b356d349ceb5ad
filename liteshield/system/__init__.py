"""Raw syscalls, folders and facts about the host. Nothing here imports another part of LiteShield.

A cached `liteshield run` imports `libc`, `keyring` and `host_facts`, so those three must stay quick to import.
"""
