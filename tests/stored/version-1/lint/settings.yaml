rules:
  open-egress: error
  secret-in-environment: warning
  loopback-destination: off
forbid_suppressions: [link-local-egress]
