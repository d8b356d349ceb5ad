# The trusted side: one executable for each role. docs/architecture.md says what each is for.

compiler = meson.get_compiler('c')
hardening = compiler.get_supported_arguments(
  '-fstack-protector-strong',
  '-fstack-clash-protection',
  '-fcf-protection=full',
)

# A static program starts faster, and a bundle that holds it runs on other distributions.
static = compiler.links('int main(void) { return 0; }', args: ['-static-pie'], name: 'static PIE')

trusted = {
  'sources': [generated['handlers.h'], generated['operations.h'], generated['syscall_names.h']],
  'c_args': ['-D_GNU_SOURCE', '-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', '-fPIE', '-Wshadow'] + hardening,
  'include_directories': [generated_include, include_directories('.')],
  'override_options': ['warning_level=2', 'optimization=2'],
}

library_sources = files(
  'host/mount_table.c',
  'host/network.c',
  'ipc/channel.c',
  'ipc/dns.c',
  'lib/confine/descendants.c',
  'lib/confine/descriptors.c',
  'lib/confine/fail.c',
  'lib/confine/guest_user.c',
  'lib/confine/landlock.c',
  'lib/confine/layers.c',
  'lib/confine/namespaces.c',
  'lib/confine/obstacles.c',
  'lib/confine/pinned.c',
  'lib/confine/privileges.c',
  'lib/init/init.c',
  'lib/mounts/builder.c',
  'lib/mounts/discards.c',
  'lib/mounts/host_mounts.c',
  'lib/mounts/overlay.c',
  'lib/mounts/resolve.c',
  'lib/mounts/sources.c',
  'lib/mounts/sysfs.c',
  'lib/network/acceptor.c',
  'lib/network/backend.c',
  'lib/network/datagram_ports.c',
  'lib/network/drain.c',
  'lib/network/egress.c',
  'lib/network/flows.c',
  'lib/network/gateway_link.c',
  'lib/network/host_names.c',
  'lib/network/kernel_socket.c',
  'lib/network/listeners.c',
  'lib/network/name_servers.c',
  'lib/network/local_sockets.c',
  'lib/network/outgoing.c',
  'lib/network/peer_frames.c',
  'lib/network/peer_sockets.c',
  'lib/network/proxy.c',
  'lib/network/relay.c',
  'lib/network/relay_socket.c',
  'lib/network/resolver.c',
  'lib/network/resolver_streams.c',
  'lib/network/root.c',
  'lib/network/search_domains.c',
  'lib/network/sites/http.c',
  'lib/network/sites/site_check.c',
  'lib/network/sites/tls.c',
  'lib/network/upstream.c',
  'lib/network/upstream_address.c',
  'lib/network/virtual_names.c',
  'lib/plan/fields.c',
  'lib/plan/framing.c',
  'lib/plan/plan.c',
  'lib/plan/queries.c',
  'lib/plan/records.c',
  'lib/reports/event_log.c',
  'lib/reports/json.c',
  'lib/reports/messages.c',
  'lib/service/bells.c',
  'lib/service/call.c',
  'lib/service/events.c',
  'lib/service/handover.c',
  'lib/service/live.c',
  'lib/service/outcome.c',
  'lib/service/report.c',
  'lib/service/service.c',
  'lib/service/shared_files.c',
  'lib/service/standard_error.c',
  'lib/service/tuning.c',
)

command_sources = files(
  'command/blake2b.c',
  'command/buffer.c',
  'command/cache.c',
  'command/exec.c',
  'command/key.c',
  'command/main.c',
  'command/order.c',
  'command/request.c',
  'command/template.c',
)

launcher_sources = files(
  'launcher/accounts.c',
  'launcher/attend.c',
  'launcher/boot.c',
  'launcher/cgroup_cleaner.c',
  'launcher/cgroups.c',
  'launcher/clues.c',
  'launcher/confinement.c',
  'launcher/ending.c',
  'launcher/exclusive.c',
  'launcher/gateway.c',
  'launcher/gateway_watcher.c',
  'launcher/guest_id.c',
  'launcher/hierarchies.c',
  'launcher/host_engine.c',
  'launcher/host_user.c',
  'launcher/isolation.c',
  'launcher/links.c',
  'launcher/losses.c',
  'launcher/main.c',
  'launcher/network.c',
  'launcher/new_sources.c',
  'launcher/notices.c',
  'launcher/outer_init.c',
  'launcher/plugins.c',
  'launcher/programs.c',
  'launcher/restrict.c',
  'launcher/runtime_engine.c',
  'launcher/scheduling.c',
  'launcher/secrets.c',
  'launcher/summary.c',
  'launcher/tap.c',
  'launcher/users.c',
  'launcher/views.c',
  'launcher/virtual_machine.c',
  'launcher/workload.c',
)

core_sources = files(
  'core/commands.c',
  'core/debugger.c',
  'core/guests.c',
  'core/main.c',
  'core/processes.c',
  'core/scheduling.c',
  'core/service.c',
  'core/streams.c',
)

fs_sources = files(
  'fs/acl.c',
  'fs/admission.c',
  'fs/attributes.c',
  'fs/capabilities.c',
  'fs/data.c',
  'fs/denials.c',
  'fs/doorbell.c',
  'fs/extended_attributes.c',
  'fs/fifos.c',
  'fs/file_access.c',
  'fs/file_finder.c',
  'fs/file_systems.c',
  'fs/freshness.c',
  'fs/guest_tree.c',
  'fs/handles.c',
  'fs/hidden.c',
  'fs/host.c',
  'fs/listing.c',
  'fs/loans.c',
  'fs/locks.c',
  'fs/look_ahead.c',
  'fs/lookup.c',
  'fs/machine.c',
  'fs/made_up.c',
  'fs/main.c',
  'fs/masks.c',
  'fs/memory_files.c',
  'fs/mount_list.c',
  'fs/names.c',
  'fs/open.c',
  'fs/own_watches.c',
  'fs/owners.c',
  'fs/patterns.c',
  'fs/permissions.c',
  'fs/pid_files.c',
  'fs/policy_paths.c',
  'fs/proc.c',
  'fs/proc_names.c',
  'fs/proc_text.c',
  'fs/resolve.c',
  'fs/revisions.c',
  'fs/service.c',
  'fs/single_files.c',
  'fs/sockets.c',
  'fs/staging.c',
  'fs/stand_ins.c',
  'fs/stored_files.c',
  'fs/streams.c',
  'fs/sys.c',
  'fs/threads.c',
  'fs/tree.c',
  'fs/turns.c',
  'fs/unread.c',
  'fs/watches.c',
  'fs/whereabouts.c',
)

net_sources = files(
  'net/accepting.c',
  'net/bound_sockets.c',
  'net/connections.c',
  'net/dialling.c',
  'net/host_sockets.c',
  'net/main.c',
  'net/opened_ports.c',
  'net/packet_channel.c',
  'net/ports.c',
  'net/service.c',
  'net/switch.c',
)

host_init_sources = files(
  'host/init/devices.c',
  'host/init/identity.c',
  'host/init/landlock.c',
  'host/init/main.c',
  'host/init/mount_points.c',
  'host/init/procfs.c',
  'host/init/staging.c',
  'host/init/streams.c',
  'host/init/sysctls.c',
  'host/init/terminal.c',
  'host/init/tree.c',
  'host/init/unmapped_ids.c',
  'host/init/workload.c',
)

broker_sources = files(
  'host/broker/callers.c',
  'host/broker/main.c',
  'host/broker/outside.c',
  'host/broker/watch.c',
)

switch_sources = files(
  'host/switch/call.c',
  'host/switch/connect.c',
  'host/switch/connections.c',
  'host/switch/datagrams.c',
  'host/switch/gateway.c',
  'host/switch/impersonation.c',
  'host/switch/inside.c',
  'host/switch/inward.c',
  'host/switch/listeners.c',
  'host/switch/local_clients.c',
  'host/switch/names.c',
  'host/switch/netns.c',
  'host/switch/options.c',
  'host/switch/outward.c',
  'host/switch/resolver_listeners.c',
  'host/switch/restarts.c',
  'host/switch/sockets.c',
  'host/switch/swap.c',
  'host/switch/switch.c',
  'host/switch/waits.c',
)

plugin_sources = files(
  'optional/plugins/attributes.c',
  'optional/plugins/backend.c',
  'optional/plugins/channel.c',
  'optional/plugins/claims.c',
  'optional/plugins/files.c',
  'optional/plugins/lifetime.c',
  'optional/plugins/mappings.c',
  'optional/plugins/names.c',
)

volume_sources = files(
  'optional/ext2/attributes.c',
  'optional/ext2/backend.c',
  'optional/ext2/blocks.c',
  'optional/ext2/cache.c',
  'optional/ext2/channel.c',
  'optional/ext2/checker.c',
  'optional/ext2/contents.c',
  'optional/ext2/directories.c',
  'optional/ext2/directory_index.c',
  'optional/ext2/entries.c',
  'optional/ext2/events.c',
  'optional/ext2/htree.c',
  'optional/ext2/image.c',
  'optional/ext2/index_table.c',
  'optional/ext2/inodes.c',
  'optional/ext2/mappings.c',
  'optional/ext2/names.c',
  'optional/ext2/open_inodes.c',
  'optional/ext2/volumes.c',
)

# It is linked in, so that a bundle needs nothing more.
libext2fs = [
  compiler.find_library('ext2fs', has_headers: ['ext2fs/ext2fs.h'], static: static, required: false),
  compiler.find_library('com_err', static: static, required: false),
]
if not (libext2fs[0].found() and libext2fs[1].found())
  error(
    'libext2fs and libcom_err are missing, or their headers or static archives are.',
    'On Debian or Ubuntu, install libext2fs-dev.',
  )
endif

# A program takes from `library` and `volumes` only the files that it reaches.
library = static_library('library', library_sources, pic: false, kwargs: trusted)
volumes = static_library('volumes', volume_sources, dependencies: libext2fs, pic: false, kwargs: trusted)
fs = static_library('fs', fs_sources, pic: false, kwargs: trusted)
net = static_library('net', net_sources, pic: false, kwargs: trusted)
switch = static_library('switch', switch_sources, pic: false, kwargs: trusted)

programs = {
  'liteshield': {'own': command_sources, 'folder': get_option('bindir')},
  'launcher': {'own': launcher_sources, 'folder': native_dir},
  'core-service': {'own': core_sources},
  'fs-service': {'own': files('fs/without_plugins.c', 'fs/without_volumes.c'), 'whole': fs},
  'fs-stored-service': {'own': plugin_sources, 'whole': fs, 'parts': volumes},
  'net-service': {'own': files('net/without_stack.c'), 'whole': net},
  'host-init': {'own': host_init_sources},
  'host-broker': {'own': broker_sources, 'whole': switch},
  'switch-broker': {'own': files('host/switch/container.c'), 'whole': switch},
  'volume-checker': {'own': files('optional/ext2/check_main.c'), 'parts': volumes},
}
subdir('optional/stack')

# scripts/trusted_lines.py and the sanitised build read the linker's maps.
foreach name, program : programs
  executable(
    name,
    program.get('own', []),
    link_whole: program.get('whole', []),
    link_with: [program.get('parts', []), library],
    link_args: [
      static ? '-static-pie' : '-pie',
      '-Wl,-z,relro,-z,now,-z,noexecstack',
      '-Wl,-Map=' + meson.current_build_dir() / name + '.map',
    ],
    dependencies: [dependency('threads'), program.get('dependencies', [])],
    install: true,
    install_dir: program.get('folder', native_dir / 'programs'),
    kwargs: trusted,
  )
endforeach
