# Node.js and npm: the system's and nvm's. Caches and installs stay in the sandbox, and it has no network.
# toolchains.yaml adds what the caller has installed in their home folder.
version: 1
extends: [base]
environment:
  LANG: C.UTF-8
  # Where `npm install --global` writes.
  npm_config_prefix: /tmp/.local
  # It would wait for a network that is not there.
  npm_config_update_notifier: "false"
