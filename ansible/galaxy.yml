---
namespace: liteshield
name: fleet
version: 0.1.0
readme: README.md
authors: [The LiteShield project]
description: Deploy LiteShield compositions as systemd services, with health checks and rollback
tags: [linux, security]
build_ignore: [.ansible, .ansible-lint]
