# What liteshield-oci runs a container under if no policy is chosen: the bundle alone decides.
# The container may reach all that its network namespace can, except link-local addresses.
version: 1
network:
  mode: proxy
  allow: ["0.0.0.0/0:*", "0.0.0.0/0:*/udp", "[::/0]:*", "[::/0]:*/udp", "host:*"]
lint:
  ignore:
    - {rule: open-egress, reason: The container's network namespace decides what it reaches}
