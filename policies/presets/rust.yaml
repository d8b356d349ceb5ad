# Rust and Cargo: the system's and rustup's. Caches and installs stay in the sandbox, and it has no network.
# toolchains.yaml adds what the caller has installed in their home folder.
version: 1
extends: [base]
environment:
  LANG: C.UTF-8
filesystem:
  # Where Rust is installed for all users, Cargo's home lies in /usr. Its settings can hold the token of a registry.
  - {path: /usr/local/cargo/config, type: hidden}
  - {path: /usr/local/cargo/config.toml, type: hidden}
