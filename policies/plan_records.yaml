# The records of a plan file. Everything that reads, writes or describes one takes it from here:
#
#   templates/plan_structs.h.j2           the enumerations, each record's struct, and `struct plan`
#   templates/plan_readers.h.j2           the C that checks each field and stores each record
#   liteshield/compiler/record_table.py   the Python that writes them
#   scripts/manual/records.py             the tables in docs/internals/plan.md
#
# In an `about`, $NAME stands for that bound's value.

bounds:
  MAX_HOSTNAME: 64
  MAX_DIGEST: 128
  MAX_NAME_SERVERS: 3
  MAX_SEARCH_DOMAINS: 16
  MAX_CGROUPS: 4
  MAX_GATEWAY_HOSTS: 256
  MAX_PLUGINS: 16
  MAX_PLUGIN_ARGUMENTS: 64
  MAX_TUNED_CPUS: 1024
  OPERATION_BITS: 64

# These are defined in native/ipc/, and the compiler checks that they agree.
shared_bounds:
  SYSCALL_LIMIT: 512
  MAX_CONDITIONS: 1024
  MAX_COMPARISONS: 6
  MAX_IDENTITIES: 64
  MAX_PUBLISHED: 64
  MAX_PASSED_FDS: 5
  WORKLOAD_NAME_SIZE: 64

# The types of fields. A field whose type ends in `?` may be empty, and has a member `has_FIELD`. A type is one of:
#
#   read      READ_in(field, bound) of fields.c checks it, and returns a `c`. A bitmap has `bits` as its bound.
#             With `length`, a further member holds the field's size, or the count of its items.
#   values    One of these words. In C it is `enum TYPE`, with PREFIX_WORD, PREFIX_COUNT and the array `prefix_names`.
#             `in_c` gives a word another name there.
#   boolean   The word for false, or the word for true.
#   letters   Any of these letters. Each has a boolean member of its own.
types:
  text: {c: const char *, read: text, bound: SIZE_MAX, about: any text}
  word: {c: char *, read: text, bound: SIZE_MAX, about: any text for `execve`}
  bytes: {c: const char *, read: text, bound: SIZE_MAX, length: size, about: any bytes}
  path: {c: const char *, read: path, about: an absolute path shorter than PATH_MAX}
  any_path: {c: const char *, read: text, bound: PATH_MAX - 1, about: a path shorter than PATH_MAX}
  hostname: {c: const char *, read: text, bound: MAX_HOSTNAME, about: up to $MAX_HOSTNAME bytes}
  digest: {c: const char *, read: text, bound: MAX_DIGEST, about: up to $MAX_DIGEST bytes}
  workload: {c: const char *, read: workload, about: "a name shorter than $WORKLOAD_NAME_SIZE bytes, without `/` or `.`"}
  address: {c: struct address, read: address, about: "a numeric IPv4 or IPv6 address, without brackets"}
  port: {c: uint16_t, read: number, bound: UINT16_MAX, about: an unsigned 16-bit number}
  permissions: {c: uint32_t, read: number, bound: 511, about: nine bits of a mode as a decimal number}
  prefix_length: {c: unsigned, read: number, bound: 128, about: a number up to 128}
  descriptor: {c: int, read: number, bound: INT_MAX, about: the number of a descriptor that the launcher inherits}
  low_descriptor: {c: int, read: number, bound: 1023, about: the same below 1024}
  errno: {c: int, read: number, bound: UINT8_MAX, about: a number up to 255}
  syscall: {c: uint32_t, read: number, bound: SYSCALL_LIMIT - 1, about: a number below $SYSCALL_LIMIT}
  id: {c: uint32_t, read: number, bound: UINT32_MAX - 1, about: a user or group ID}
  integer: {c: int, read: integer, about: a signed 32-bit number}
  count: {c: uint32_t, read: number, bound: UINT32_MAX, about: an unsigned 32-bit number}
  amount: {c: uint64_t, read: number, bound: INT64_MAX, about: an unsigned 63-bit number}
  mask: {c: uint64_t, read: number, bound: UINT64_MAX, about: a number with one bit for each of 64 capabilities}
  short_mask: {c: uint64_t, read: number, bound: INT_MAX, about: the same for the first 31}
  syscalls: {c: const uint8_t *, read: bitmap, bits: SYSCALL_LIMIT, about: a bitmap of $SYSCALL_LIMIT syscalls}
  cpus: {c: const uint8_t *, read: bitmap, bits: MAX_TUNED_CPUS, about: a bitmap of $MAX_TUNED_CPUS CPUs}
  short_cpus: {c: const uint8_t *, read: cpus, length: size, about: the same without its trailing zero bytes}
  operations: {c: uint64_t, read: operations, bits: OPERATION_BITS, about: a bitmap of $OPERATION_BITS requests}
  groups: {c: const uint32_t *, read: groups, length: count, about: 32-bit little-endian group IDs}
  comparisons: {c: const struct comparison *, read: comparisons, length: count, about: comparisons of 24 bytes each}
  filter: {c: struct sock_fprog, read: filter, about: a classic BPF program}

  bit: {boolean: ["0", "1"]}
  cached: {boolean: ["", c]}
  socket_use: {boolean: [own, joins]}
  effect: {boolean: [allow, block]}
  reaction: {boolean: [errno, kill]}
  secret_kind: {boolean: [variable, file]}

  engine: {prefix: ENGINE, values: [userspace, host, kvm]}
  generated_view: {prefix: GENERATED, values: [passwd, group, hosts, cpus, authority, authorities, java_authorities]}
  limit_kind: {prefix: LIMIT, values: [memory, cpus, pids, nofile, timeout]}
  network_mode: {prefix: NETWORK, values: [none, proxy, switch, stack]}
  process_role:
    prefix: ROLE
    values: [guest, core, fs, net, carrier, monitor, supervisor]
    in_c: {carrier: nat, monitor: broker, supervisor: launcher} # The words are part of digests and of what `explain` prints.
  protocol: {prefix: PROTOCOL, values: [tcp, udp]}
  scheduling_policy: {prefix: SCHEDULING, values: [other, batch, idle, fifo, rr]}
  tuned_service: {prefix: TUNED, values: [fs, net, core, plugins]}
  mount_type:
    prefix: MOUNT
    count: MOUNT_TYPE_COUNT
    values:
      host: The data is the source's absolute path.
      tmpfs: The data is empty.
      view: The data is the content.
      generated: The data is a `generated_view`, which the launcher writes.
      hidden: The data is empty.
      proc: The data is empty.
      dev: The data is empty.
      overlay: The data is the source's absolute path.
      image: The data is the unpacked tree's path, absolute or relative to the bundle.
      ext2: The data is the image's absolute path. The size is its cache's, or 0 for the default.
      plugin: The data is the source's absolute path, or empty.
      sys: The data is empty.
  rule_kind:
    prefix: RULE
    values:
      cidr: The name is a numeric address. The prefix length counts IPv4 as mapped into IPv6, so from 96.
      name: The name is in lower case, without a final dot. `*.example.org` covers every name below it.
      host: The name is empty.
      peer: The name is a workload's.
  call_verdict:
    prefix: CALL
    values:
      allowed: The call goes ahead.
      absent: The filter itself returns the error.
      refused: The call gets the error, and is a violation.
      withheld: The call gets the error, and is reported.
      audited: The call is reported, and the next rule that matches decides.
      watched: The call goes ahead once the broker has looked at its paths.
      socket: The broker performs the call.
  mount_flags:
    letters:
      w: [writable, The workload can write to it.]
      a: [audited, "With `w`: it is read-only by the policy, and writable only for an audit."]
      c: [cached, It is cached.]
      d: [delegated, It is delegated.]
      o: [optional, It is skipped if the source is missing.]
      s: [sockets, The host's Unix sockets in it can be connected to.]
      x: [exclusive, No other sandbox may write to the source meanwhile.]
      m: [create, The source is made if it is missing.]
      n: [socketless, The host engine takes it to hold no sockets.]
      f: [from_flag, "A flag states it, and no file, which changes the hints."]

# The members of `struct plan` that are structs themselves. With `for_each` it is an array, and the first field of
# its records is the index.
parts:
  tap: {struct: plan_tap}
  peer_socket: {struct: plan_peer_socket}
  upstream: {struct: plan_upstream}
  gateway: {struct: plan_gateway}
  host_user: {struct: plan_host_user}
  manager: {struct: plan_manager}
  commands: {struct: plan_commands}
  join: {struct: plan_join}
  container: {struct: plan_container}
  scheduling: {struct: plan_scheduling}
  host: {struct: plan_host}
  limits: {struct: plan_limit, for_each: limit_kind}
  tunings: {struct: plan_tuning, for_each: tuned_service}

# The members that no field holds. records.c fills them in, unless the comment names another.
derived:
  plan_secret_argument:
    size_t position: in the command
  plan_user:
    const char *name: once the launcher has looked it up
  plan_mount:
    enum generated_view view: only if its type is `generated`
    const char *changes: the host's folder that keeps what is written to an overlay, or NULL
    const char *scratch: the host's folder that stands for the kernel's tmpfs or overlay, or NULL
    const char *scratch_source: the real path of what that is a copy of
    struct plan_plugin *plugin: NULL in a joined sandbox, which starts none
  plan_plugin:
    const char *arguments[1 + MAX_PLUGIN_ARGUMENTS + 1]: its name, and at the end NULL
    size_t argument_count: with its name
  plan_port:
    struct address host_address: with the host's port
  plan_rule:
    struct address network: only if its kind is `cidr`
  plan_tap:
    struct plan_tap_address v4: its prefix length is 0 if there is none
    struct plan_tap_address v6: likewise
  plan:
    struct identities identities: the launcher looks up `users`, in the same order
    struct plan_pin *pins: the launcher finds them
    size_t pin_count: of those
    size_t plugin_count: of all mounts
    struct sock_fprog filters[ROLE_COUNT]: empty for a process that does not run

# Each record has its `fields`, in the file's order, by the names that they have in C and in Python.
#
#   in        The part that takes it. Otherwise `struct plan` itself does.
#   struct    Its fields make this struct. Otherwise they are members of the part, or its only field is a list's item.
#   list      Each such record is added to this list, which ends with a zeroed item. `things` has a `thing_count`.
#   grows     Other records add to that list too, so it has room for all of the plan's.
#   array     The same, but the part holds room for `most` items.
#   sets      A boolean member that says that there was such a record.
#   then      A call to records.c, which checks and completes the `item`, and stores one that goes in no list.
#
# The members for a record that a plan lacks are 0 or NULL, and descriptors are -1.
records:
  argument:
    fields: {word: word}
    list: command
    grows: true
    about: There is one for each word of the command.
  secret_argument:
    fields: {secret_path: path, template: bytes}
    struct: plan_secret_argument
    list: secret_arguments
    then: place_secret_argument(plan, &item)
    about: In place of an `argument` after the first. The launcher puts the value where the template has a NUL.
  environment:
    fields: {variable: word}
    list: environment
    grows: true
    about: Each is `NAME=value`.
  workdir:
    fields: {workdir: path}
  hostname:
    fields: {hostname: hostname}
  umask:
    fields: {umask: "permissions?"}
    about: Without it, the workload has the caller's.
  user:
    fields: {text: text, origin: text}
    struct: plan_user
    array: users
    most: MAX_IDENTITIES
    about: >-
      The text is a name or `UID[:GID]`. First comes `user`, empty for the caller, and then each of `users`.
      There is none if the policy has neither.
  user_groups:
    fields: {user_groups: groups}
    about: The supplementary groups that an image gives `user`. The first 63 count, and none in the host engine.
  mount:
    fields: {type: mount_type, path: path, data: bytes, flags: mount_flags, size: amount, origin: text}
    struct: plan_mount
    list: mounts
    grows: true
    then: choose_view(&item)
    about: >-
      Parents come before children. The size is the limit in bytes of a tmpfs, an overlay or a writable image, or 0
      for the kernel's default.
  hide:
    fields: {mount_path: path, names: any_path, is_negated: bit, is_for_folders: bit}
    struct: plan_pattern
    list: patterns
    then: check_pattern(plan, &item)
    about: >-
      A pattern of a host mount or an overlay. Its names start at the mount's root, and have a `/` between them. Each is
      for `fnmatch` without escapes, or `**`, which is never the last.
  changes:
    fields: {mount_path: text, folder: path}
    struct: plan_changes
    then: attach_changes(plan, &item)
    about: Only from `liteshield run --changes`. It names the folder on the host of an overlay or a writable image.
  saver:
    fields: {saver_fd: descriptor}
    about: Likewise, if an overlay has a size. It is a socket to the process that saves it.
  no_namespaces:
    fields: {}
    sets: lacks_namespaces
    about: >-
      Only under a manager that has found the host to refuse them, like the next. Any other launcher finds that out itself.
  scratch:
    fields: {mount_path: text, folder: path, source: any_path}
    struct: plan_scratch
    then: attach_scratch(plan, &item)
    about: It names the folder that holds a tmpfs, or a copy of an overlay or a writable image with the real path that was copied.
  plugin:
    fields: {mount_path: text, program: text, filter: filter}
    struct: plan_plugin
    then: attach_plugin(plan, &item)
    about: The program's path is absolute, or relative to the bundle. A plan has at most $MAX_PLUGINS.
  plugin_argument:
    fields: {mount_path: text, word: text}
    struct: plan_plugin_argument
    then: attach_plugin_argument(plan, &item)
    about: There is one for the plugin's name, and one for each of up to $MAX_PLUGIN_ARGUMENTS arguments.
  secret:
    fields: {path: path, is_file: secret_kind, source: text, variable: text, origin: text}
    struct: plan_secret
    list: secrets
    about: The launcher adds a view at the path. The variable is the workload's, and may be empty.
  writer:
    fields: {folder: path, name: text}
    struct: plan_writer
    list: writers
    grows: true
    about: Only in a composition. The named workload can write at this real path, so no link in it is followed.

  network:
    fields: {network_mode: network_mode, network_origin: text}
  tap:
    fields: {name: text, origin: text}
    in: tap
    about: Only with `network.tap`, like the next two.
  tap_address:
    fields: {address: address, prefix_length: prefix_length, gateway: "address?"}
    struct: plan_tap_address
    then: attach_tap_address(plan, &item)
    about: There is one for each family, within which the prefix length counts.
  name_server:
    fields: {address: address}
    in: tap
    array: name_servers
    most: MAX_NAME_SERVERS
    then: add_dns_port(&item)
  publish:
    fields: {host_address_text: text, host_port: port, port: port, origin: text, protocol: protocol}
    struct: plan_port
    array: ports
    most: MAX_PUBLISHED
    then: complete_port(plan, &item)
    about: The host's address is numeric, without brackets.
  held_port:
    fields: {listener_fd: "descriptor?"}
    struct: plan_held_port
    list: held_ports
    about: From a composition's supervisor, which has bound the ports. There is one for each `publish`, in the same order.
  allow:
    fields:
      {kind: rule_kind, name: text, prefix_length: prefix_length, first_port: port, last_port: port, origin: text,
       protocol: protocol}
    struct: plan_rule
    list: rules
    then: complete_rule(&item)
    about: It allows outgoing connections. The prefix length is 0 except for `cidr`.
  upstream:
    fields: {name: text, address: "address?", port: port, origin: text}
    in: upstream
    about: From `network.upstream`. The name is looked up if there is no address.
  gateway:
    fields: {plan: bytes, origin: text}
    in: gateway
    about: Only with `network.http`, like the next two. It holds the whole plan of the gateway's own sandbox.
  gateway_word:
    fields: {word: word}
    in: gateway
    list: words
    about: Each is a header's value or template. The launcher adds them to the gateway's command.
  gateway_host:
    fields: {name: text, address: "address?", port: port}
    in: gateway
    struct: plan_gateway_host
    list: hosts
    most: MAX_GATEWAY_HOSTS
    about: Connections to it go to the gateway. It is known by its address if it has one, and otherwise by its name.
  gateway_link:
    fields: {workloads_end_fd: descriptor, gateways_end_fd: "descriptor?"}
    in: gateway
    sets: has_link
    about: From a manager, which keeps the first end for joined sandboxes. These get only that, and the hosts.
  is_gateway:
    fields: {}
    sets: is_gateway
    about: Only in the plan of a gateway's own sandbox.
  door:
    fields: {directory: path, name: workload, joins: socket_use}
    in: peer_socket
    about: Only in a composition. It is the peer socket that the sandbox binds, or whose loopback it shares.
  own_door:
    fields: {own_name: workload}
    in: peer_socket
    about: The name of the sandbox's own peer socket, if it is not that of `door`.
  shared_door:
    fields: {shared_fd: descriptor}
    in: peer_socket
    about: The peer socket with the name of `door`, which the supervisor holds for all replicas of the workload.
  peer:
    fields: {name: workload, address: address}
    struct: plan_peer
    list: peers
    then: require_peer_socket(plan)
    about: After `door`, each workload has one, with the IPv4 address that stands for it.

  engine:
    fields: {engine: engine}
    about: It is left out for `userspace`.
  refusal:
    fields: {syscalls: syscalls, cause: text, hint: text, by_name: bit, enforced: bit}
    struct: plan_refusal
    list: refusals
    about: A syscall in no refusal is allowed.
  condition:
    fields: {syscall: syscall, blocks: effect, comparisons: comparisons, cause: text, hint: text}
    struct: plan_condition
    list: conditions
    most: MAX_CONDITIONS
    then: check_condition(&item)
    about: It holds up to $MAX_COMPARISONS comparisons.
  on_violation:
    fields: {kill_on_violation: reaction}
  operations:
    fields: {operations: operations}
    about: These are the requests that services accept, numbered in the catalogue's order.
  filter:
    fields: {role: process_role, program: filter}
    struct: plan_filter
    then: attach_filter(plan, &item)
    about: >-
      `guest`, `core`, `fs` and `supervisor` have one, and `net` and `carrier` if those services run.
      The host engine has `monitor`, its syscall broker's, in place of `fs` and `net`. `supervisor` is the launcher's.
  capabilities:
    fields: {capabilities: mask}
    in: host
    about: Only in the host engine, like the next three.
  sysctl:
    fields: {name: text, value: text, origin: text}
    in: host
    struct: plan_sysctl
    list: sysctls
  rule:
    fields: {syscall: syscall, verdict: call_verdict, comparisons: comparisons, cause: text, hint: text, error: errno}
    in: host
    struct: plan_call_rule
    list: rules
    then: check_call_rule(&item)
    about: >-
      In place of `refusal` and `condition`, ordered by syscall. The first whose comparisons all hold decides.
      Calls that the filter settles alone are left out. The error is never 0.
  staging:
    fields: {staging_fd: descriptor}
    in: host
    about: Only in a joined sandbox. It is where the workload keeps its network namespace.

  limit:
    fields: {kind: limit_kind, amount: amount, text: text}
    in: limits
    about: CPUs and seconds are in thousandths. The text is for messages.
  scheduling:
    fields: {policy: "scheduling_policy?", priority: "integer?", cpus: short_cpus, futex_slots: count, origin: text}
    in: scheduling
    about: What the policy leaves out is empty or 0. The priority is a nice value, unless the policy is real-time.
  cpus:
    fields: {service: tuned_service, cpus: cpus, cpus_origin: text}
    in: tunings
    about: From `services`, like the next.
  spin:
    fields: {service: tuned_service, spin_micros: count}
    in: tunings
    sets: has_spin

  identity:
    fields: {workload: text, digest: digest}
    about: For events. The workload's name is the command's, or else `hostname`.
  trace:
    fields: {}
    sets: traces
    about: Only from `liteshield run --trace`.
  quiet:
    fields: {}
    sets: is_quiet
    about: Only from `liteshield run --quiet`.
  passed:
    fields: {fd: low_descriptor}
    array: passed_fds
    most: MAX_PASSED_FDS
    about: Only from `liteshield run --pass-fd`. The workload gets it under the same number.
  debugger:
    fields: {debugger_fd: descriptor}
    about: Only from `liteshield run --gdb`. It is the connection to GDB.
  audit:
    fields: {}
    sets: audit
    about: Only from `liteshield run --audit`.
  events_file:
    fields: {events_path: text}
    about: Only from `liteshield run --events`. The launcher appends to it.
  events:
    fields: {events_fd: descriptor}
    about: In its place, from a manager or `liteshield switch`.
  report:
    fields: {report_path: any_path}
    about: Only from `--report`.
  host_user:
    fields: {uid: id, gid: id, groups: groups}
    in: host_user
    sets: is_set
    about: Only from `--host-user`.
  container:
    fields: {file_capabilities: short_mask}
    in: container
    sets: is_set
    about: Only from [`liteshield-oci`](../reference/oci.md), which also writes `name_server`. fs keeps no other capabilities.
  search_domain:
    fields: {name: text}
    in: container
    array: search_domains
    most: MAX_SEARCH_DOMAINS
    about: Likewise, from the container's `resolv.conf`. It has no final dot, and is skipped if it is no name.
  search_dots:
    fields: {dots_of_a_full_name: count}
    in: container
    about: Likewise. It is that file's option `ndots`.
  binder:
    fields: {binder_fd: descriptor}
    in: container
    about: Likewise. It is a socket over which net asks for the ports that the workload listens on.
  manager:
    fields: {control_block_fd: descriptor, fs_fd: descriptor, core_fd: descriptor, net_fd: descriptor, beacon_fd: descriptor}
    in: manager
    sets: is_set
    about: >-
      Only in a composition; see [Managers](managers.md). Each service has a socket to the manager.
      The beacon is a pipe that core holds and never writes to, so joined sandboxes see it close.
  commands:
    fields: {socket_fd: descriptor, notices_fd: descriptor, owner_fd: descriptor}
    in: commands
    sets: is_set
    about: >-
      Only from a manager that [starts commands inside](managers.md#commands-inside-a-sandbox), and such a plan may
      have no `argument`. The last is a pidfd of the manager. The sandbox ends with that, or when the socket closes.
  join:
    fields: {namespace_fd: descriptor, lifeline_fd: descriptor}
    in: join
    sets: is_set
    about: >-
      Only in a joined sandbox, like the next two. It has the workload's mount namespace, and the other end of its
      beacon.
  placed:
    fields: {path: text, staged_name: text, place: text, cacheable: cached, source: any_path, link_target: any_path, root_fd: "descriptor?"}
    in: join
    struct: plan_placement
    list: placements
    about: >-
      It gives a mount's name in fs's root, and where it is in the tree. The path is empty for a directory that only
      leads to other mounts. The source is the real path that the workload's fs found, or empty. So is the
      target, unless the mount is only a link. Without namespaces, a secret and a folder that is not cached come open.
  cgroup:
    fields: {services: path, guest: text}
    in: join
    struct: plan_cgroup
    array: cgroups
    most: MAX_CGROUPS
    about: These are the files by which the services and the guest enter it. The second may be empty.
