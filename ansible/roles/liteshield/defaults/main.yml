---
liteshield_name: main
liteshield_state: present
liteshield_mode: enforce
liteshield_metrics: ""
liteshield_files: ""
liteshield_secrets: {}
liteshield_directories: []
liteshield_wheelhouse: ""
liteshield_keep_releases: 3
liteshield_rollback_on_failure: true
liteshield_settle_seconds: 5
liteshield_max_denials: 100
liteshield_lint_strict: false
liteshield_user: liteshield
liteshield_root: /opt/liteshield
liteshield_proposal: liteshield-proposal
