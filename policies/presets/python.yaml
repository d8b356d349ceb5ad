# Python, pip and uv: the system's, pyenv's and uv's own. Caches and installs stay in the sandbox, and it has no network.
# toolchains.yaml adds what the caller has installed in their home folder.
version: 1
extends: [base]
environment:
  LANG: C.UTF-8
  # It would wait for a network that is not there.
  PIP_DISABLE_PIP_VERSION_CHECK: "1"
  # The system's packages are read-only here, so pip cannot break them. It installs into the sandbox's home.
  PIP_BREAK_SYSTEM_PACKAGES: "1"
  # The cache and the project are different mounts, so uv would warn that it cannot link.
  UV_LINK_MODE: copy
