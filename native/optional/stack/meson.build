# lwIP is built from its source, with our options.

lwip_root = get_option('lwip_source') / 'src'
if not import('fs').is_file(lwip_root / 'core/tcp.c')
  error(
    'the source of lwIP 2.1 or 2.2 is not at ' + get_option('lwip_source') + '.',
    'On Debian or Ubuntu, run `sudo scripts/setup-lwip`. Elsewhere, unpack it there, or pass pip',
    '--config-settings=setup-args=-Dlwip_source=DIR',
  )
endif

lwip_sources = [lwip_root / 'netif/ethernet.c']
foreach name : [
  'def', 'inet_chksum', 'init', 'ip', 'memp', 'netif', 'pbuf', 'tcp_in', 'tcp_out', 'timeouts', 'udp',
  'ipv4/etharp', 'ipv4/icmp', 'ipv4/ip4', 'ipv4/ip4_addr', 'ipv4/ip4_frag',
  'ipv6/ethip6', 'ipv6/icmp6', 'ipv6/ip6', 'ipv6/ip6_addr', 'ipv6/nd6',
]
  lwip_sources += lwip_root / 'core' / name + '.c'
endforeach
lwip_include = [include_directories('options'), include_directories(lwip_root / 'include', is_system: true)]
lwip_settings = {
  'include_directories': lwip_include,
  'pic': true,
  'override_options': ['warning_level=0', 'optimization=2'],
}
lwip_flags = ['-D_GNU_SOURCE', '-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', '-fno-strict-aliasing'] + hardening
# Its calls of tcp_send_fin go to streams.c, which says why.
lwip_tcp = static_library(
  'lwip_tcp',
  lwip_root / 'core/tcp.c',
  c_args: lwip_flags + ['-Dtcp_send_fin=stream_queue_end'],
  kwargs: lwip_settings,
)
# Otherwise it cuts up the packet itself, which TCP may have to send again. With this, it copies each fragment.
lwip_fragments = static_library(
  'lwip_fragments',
  lwip_root / 'core/ipv6/ip6_frag.c',
  c_args: lwip_flags + ['-DLWIP_NETIF_TX_SINGLE_PBUF=1'],
  kwargs: lwip_settings,
)
lwip = declare_dependency(
  include_directories: lwip_include,
  link_with: static_library(
    'lwip',
    lwip_sources,
    link_whole: [lwip_tcp, lwip_fragments],
    c_args: lwip_flags,
    kwargs: lwip_settings,
  ),
)
stack_sources = files(
  'datagrams.c',
  'heap.c',
  'listeners.c',
  'nat_link.c',
  'packets.c',
  'platform.c',
  'screening.c',
  'sockets.c',
  'stack.c',
  'streams.c',
  'tap_link.c',
  'timers.c',
)
stack = static_library('stack', stack_sources, dependencies: lwip, pic: false, kwargs: trusted)
nat_sources = files('nat/connections.c', 'nat/main.c', 'nat/mappings.c')
programs += {
  'net-stack-service': {'whole': net, 'parts': stack},
  'nat-service': {'own': nat_sources, 'parts': stack, 'dependencies': lwip},
}
