---
argument_specs:
  main:
    short_description: Deploy a LiteShield composition as a systemd service
    description:
      - Checks the host and lints the composition before it changes anything.
      - Starts a numbered release, waits for health, and rolls back if that fails.
    options:
      liteshield_state:
        description: With C(absent), everything but the data and its user is removed.
        type: str
        choices: [present, absent]
        default: present
      liteshield_workloads:
        description:
          - The C(workloads) of a composition. Relative paths start from O(liteshield_files).
          - It is required to deploy.
        type: dict
      liteshield_wheel:
        description: LiteShield's wheel on the controller, of the collection's version. It is required to deploy.
        type: path
      liteshield_wheelhouse:
        description:
          - A folder on the controller with the wheel's dependencies. Without it, hosts use their pip index.
          - For C(network.http), download the wheel as C(NAME.whl[gateway]).
        type: str
        default: ""
      liteshield_name: &name
        description: The composition's name. Its service is C(liteshield-NAME), and a host may run several.
        type: str
        default: main
      liteshield_mode:
        description: With C(audit), much of what the policies refuse goes ahead and is recorded.
        type: str
        choices: [audit, enforce]
        default: enforce
      liteshield_metrics:
        description: The address and port at which each host serves the composition's metrics.
        type: str
        default: ""
      liteshield_files:
        description:
          - A folder of policies, code and configuration on the controller, which is copied into each release.
          - C(.git) and C(__pycache__) are left out, and links stay links.
        type: str
        default: ""
      liteshield_secrets:
        # The stage action checks the type, because a failure here would show the value.
        description: Text by name. A workload gets those that its C(secrets) names.
        type: raw
        default: {}
      liteshield_directories:
        description:
          - Absolute paths of folders for data, which are made for the service's user. None may lie inside another.
          - Releases are read-only, so writable mounts belong here.
        type: list
        elements: str
        default: []
      liteshield_keep_releases:
        description: How many releases stay on a host, the running one included.
        type: int
        default: 3
      liteshield_rollback_on_failure:
        description: Whether a host goes back to its last healthy release when a new one fails.
        type: bool
        default: true
      liteshield_settle_seconds:
        description: How long a new release must stay healthy, with no restart.
        type: int
        default: 5
      liteshield_max_denials:
        description: How many denials a new release may meet on a host until it has settled.
        type: int
        default: 100
      liteshield_lint_strict:
        description: Whether lint's warnings stop a deployment, as its errors do.
        type: bool
        default: false
      liteshield_user:
        description: The unprivileged user of the service. It is made if it is missing, and cannot be root.
        type: str
        default: liteshield
      liteshield_root: &root
        description: The folder on the hosts that holds installations and releases.
        type: str
        default: /opt/liteshield
  gather:
    short_description: Turn all hosts' audit events into one proposed policy change
    description:
      - Changes nothing on the hosts.
    options:
      liteshield_name: *name
      liteshield_root: *root
      liteshield_proposal:
        description: The folder on the controller that gets the proposal.
        type: str
        default: liteshield-proposal
