---
galaxy_info:
  author: The LiteShield project
  description: Deploy a LiteShield composition as a systemd service
  standalone: false
dependencies: []
