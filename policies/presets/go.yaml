# Go: the system's, and the versions in ~/sdk. Caches and installs stay in the sandbox, and it has no network.
# toolchains.yaml adds what the caller has installed in their home folder.
version: 1
extends: [base]
environment:
  LANG: C.UTF-8
