# Where each preset looks for its toolchain, beyond what its own file states. liteshield/policy/toolchains.py adds to
# the preset what the host has of this, at the same paths, since scripts and virtual environments name them in full.
#
#   shown      read-only. Never a folder that also holds a tool's settings or its cache of downloads.
#   hidden     files within those that can hold a credential
#   private    folders around those that the tool must be able to write to. Each is a tmpfs.
#   programs   folders for PATH. Of those that a * matches, it takes the one in the caller's PATH. If there is none,
#              the highest version comes last in PATH.
#   installed  folders for PATH into which the sandbox's own installs go
#   variables  each gets the first path that exists
#
# ~ is the caller's home.
python:
  shown:
    # Not pyenv.d, whose hook would fail `pip install` because it cannot rewrite the shims.
    - ~/.pyenv/bin
    - ~/.pyenv/libexec
    - ~/.pyenv/shims
    - ~/.pyenv/version
    - ~/.pyenv/versions
    - ~/.local/bin/uv
    - ~/.local/bin/uvx
    - ~/.local/share/uv/python
  hidden:
    - ~/.pyenv/versions/*/pip.conf
    - ~/.pyenv/versions/*/envs/*/pip.conf
    - ~/.local/share/uv/python/*/pip.conf
  programs: [~/.pyenv/shims, ~/.pyenv/bin, ~/.local/bin]
  installed: [/tmp/.local/bin]
  variables:
    PYENV_ROOT: [~/.pyenv]
    UV_PYTHON_INSTALL_DIR: [~/.local/share/uv/python]
node:
  shown: [~/.nvm/versions/node]
  hidden: [~/.nvm/versions/node/*/etc/npmrc]
  programs: [~/.nvm/versions/node/*/bin]
  installed: [/tmp/.local/bin]
go:
  shown: [~/go/bin, ~/sdk/go1*]
  programs: [~/sdk/go1*/bin, /usr/local/go/bin, /usr/lib/go-1*/bin, ~/go/bin]
  installed: [/tmp/go/bin]
rust:
  shown: [~/.cargo/bin, ~/.rustup/settings.toml, ~/.rustup/toolchains]
  private: [~/.rustup]
  programs: [~/.cargo/bin, /usr/local/cargo/bin]
  installed: [/tmp/.cargo/bin]
  variables:
    RUSTUP_HOME: [~/.rustup, /usr/local/rustup]
java:
  shown:
    - ~/.sdkman/candidates/java
    - ~/.sdkman/candidates/maven
    - ~/.sdkman/candidates/gradle
  hidden:
    - ~/.sdkman/candidates/java/*/conf/net.properties
    - ~/.sdkman/candidates/java/*/conf/management/jmxremote.password
    - ~/.sdkman/candidates/maven/*/conf/settings.xml
    - ~/.sdkman/candidates/gradle/*/gradle.properties
    - ~/.sdkman/candidates/gradle/*/init.d
  programs:
    - ~/.sdkman/candidates/java/*/bin
    - ~/.sdkman/candidates/maven/*/bin
    - ~/.sdkman/candidates/gradle/*/bin
    - ~/.sdkman/candidates/java/current/bin
    - ~/.sdkman/candidates/maven/current/bin
    - ~/.sdkman/candidates/gradle/current/bin
