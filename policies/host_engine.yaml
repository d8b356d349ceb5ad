# The host engine's part of the catalogue. There, a syscall that the policy allows goes to the kernel as it is.

# Calls that a policy may allow only by name: blocked ones, and those that the other engines emulate, such as chroot and ptrace.
# The other blocked calls would undo the sandbox, or do nothing in a user namespace.
grantable: [
  adjtimex, bpf, chroot, clock_adjtime, get_thread_area, io_cancel, io_destroy, io_getevents, io_pgetevents, io_setup,
  io_submit, kcmp, landlock_add_rule, landlock_create_ruleset, landlock_restrict_self, lsm_get_self_attr,
  lsm_list_modules, memfd_secret, migrate_pages, modify_ldt, move_pages, name_to_handle_at, perf_event_open, personality,
  pidfd_getfd, process_madvise, process_mrelease, process_vm_readv, process_vm_writev, ptrace, remap_file_pages, seccomp,
  set_mempolicy_home_node, set_thread_area, unshare, userfaultfd,
]

# The other engines answer these about the sandbox. The kernel would answer about the host, so they stay blocked here.
only_emulated: [sysfs, ustat]

# What `capabilities` can hold. Each counts only over the sandbox's own users, files, processes and network.
capabilities:
  chown: 0
  dac_override: 1
  dac_read_search: 2
  fowner: 3
  fsetid: 4
  kill: 5
  setgid: 6
  setuid: 7
  setpcap: 8
  net_bind_service: 10
  net_broadcast: 11
  net_admin: 12
  net_raw: 13
  ipc_owner: 15
  sys_chroot: 18
  sys_ptrace: 19

# The beginnings of the sysctls that Linux keeps for each network or IPC namespace.
sysctls: [net.core.somaxconn, net.ipv4., net.ipv6., net.unix., kernel.msg, kernel.sem, kernel.shm, fs.mqueue.]

# Arguments that are refused although their call is allowed.
#   calls     the position of the argument in each call. Only the bits of `mask` count, by default the low 32
#   one_of    the values that pass; or `none_of`, those that do not. With neither, none passes
#   when      by position, values that other arguments must have for the guard to apply
#   lifts     an entry of `allow` with `eq` on that argument admits its value, unless its other checks rule `when` out
#   unless    a capability that removes the guard
#   needs     a fact of the plan without which it is left out: `lasting` is a writable host mount or an overlay,
#             and `switch` the network mode
#   error     what a kernel without the feature gives. The refusal is then reported, and is no violation
#   probe     it is not reported either, and the error is ENOSYS by default
guards:
  - why: new namespaces open privileged kernel code to the caller
    calls: {clone: 0}
    mask: 0x7e020000
    one_of: [0]
  - why: new namespaces open privileged kernel code to the caller
    calls: {unshare: 0}
    mask: 0x7e020080
    one_of: [0]
  - why: this request can put input into a terminal, take the console over or load a line discipline
    calls: {ioctl: 1}
    none_of: [0x5412, 0x541c, 0x541d, 0x5423] # TIOCSTI, TIOCLINUX, TIOCCONS, TIOCSETD
  - why: ordinary programs do without this option
    calls: {prctl: 0}
    error: EINVAL
    lifts: true
    one_of: [
      1, 2, 3, 4, 7, 8, 15, 16, # PDEATHSIG, DUMPABLE, KEEPCAPS and NAME, to set and get
      21, 22, 23, 24, 27, 28, 38, 39, 47, 65, 66, # SECCOMP, CAPBSET, SECUREBITS, NO_NEW_PRIVS, CAP_AMBIENT, MDWE
      29, 30, 36, 37, 40, 41, 42, # TIMERSLACK, CHILD_SUBREAPER, GET_TID_ADDRESS, THP_DISABLE
      52, 78, 0x41555856, 0x53564d41, 0x59616d61, # GET_SPECULATION_CTRL, FUTEX_HASH, GET_AUXV, SET_VMA, SET_PTRACER
    ]
  - why: priority inheritance has a record of kernel bugs
    calls: {futex: 1}
    mask: 0xfffffe7f
    lifts: true
    probe: true
    none_of: [6, 7, 8, 11, 12, 13]
  - why: no network namespace holds this family
    calls: {socket: 0, socketpair: 0}
    error: EAFNOSUPPORT
    none_of: [40] # VSOCK
  - why: this socket family is rarely used kernel code
    calls: {socket: 0, socketpair: 0}
    lifts: true
    error: EAFNOSUPPORT
    one_of: [0, 1, 2, 10, 16, 17] # UNSPEC, UNIX, INET, INET6, NETLINK, PACKET
  - why: packet sockets take a capability
    calls: {socket: 0, socketpair: 0}
    unless: net_raw
    none_of: [17]
  - why: raw sockets take a capability
    calls: {socket: 1}
    when: {0: [2, 10]}
    mask: 0xf
    unless: net_raw
    none_of: [3, 10] # RAW, PACKET
  - &protocols
    why: this protocol is rarely used kernel code
    calls: {socket: 2, socketpair: 2}
    when: {0: [2, 10]}
    lifts: true
    error: EPROTONOSUPPORT
    none_of: [33, 115, 132, 256] # DCCP, L2TP, SCTP, SMC
  - {<<: *protocols, probe: true, none_of: [262]} # MPTCP, which Go tries first
  - <<: *protocols # the types that mean SCTP and DCCP without their being named
    calls: {socket: 1, socketpair: 1}
    mask: 0xf
    error: ESOCKTNOSUPPORT
    none_of: [5, 6]
  - why: of netlink, only routing is open
    calls: {socket: 2, socketpair: 2}
    when: {0: [16]}
    lifts: true
    probe: true
    error: EPROTONOSUPPORT
    one_of: [0]
  - &set_id
    why: a set-ID file would work on the host too
    calls: {chmod: 1, fchmod: 1, fchmodat: 2, fchmodat2: 2} # under any policy, since a standard stream may be a file
    unless: fsetid
    mask: 0o6000 # Set-group-ID takes group execute as well, but an access list can add that later.
    one_of: [0]
  - {<<: *set_id, needs: lasting, calls: {creat: 1, mknod: 1, mknodat: 2, open: 2, openat: 3}}
  - why: no filter can see whether it makes a set-ID file
    calls: {openat2: 0}
    needs: lasting
    unless: fsetid
    probe: true
  # With these, a socket of the host could be aimed elsewhere. `profile export --listener` writes them too.
  - why: TCP Fast Open connects without a connect
    calls: {sendto: 3, sendmsg: 2, sendmmsg: 3}
    needs: switch
    error: EOPNOTSUPP
    mask: 0x20000000
    one_of: [0]
  - &steering
    why: this socket option could steer a socket of the host, or is not known not to
    calls: {setsockopt: 2}
    # Linux refuses ADD_MEMBERSHIP on a TCP socket. With the other ways to join a group, the host would announce it.
    when: {1: [0]} # IP, without those, OPTIONS, the IPsec policies and UNICAST_IF
    needs: switch
    error: ENOPROTOOPT
    one_of: [1, 2, 3, 6, 7, 8, 10, 11, 12, 13, 15, 18, 19, 20, 21, 23, 24, 25, 26, 32, 33, 34, 35, 36, 49, 51]
  - <<: *steering
    when: {1: [41]} # IPv6, without those, ADDRFORM, the extension headers, flow labels, PKTINFO and UNICAST_IF
    one_of: [2, 3, 4, 5, 7, 8, 11, 16, 17, 18, 19, 20, 21, 23, 24, 25, 26, 29, 31, 33, 36, 49, 51, 53, 56, 58, 60, 62, 66,
             67, 70, 72, 73, 74, 75, 77, 78]
  - why: this socket option could steer a socket of the host
    calls: {setsockopt: 2}
    when: {1: [1]}
    needs: switch
    error: EPERM
    none_of: [25, 62] # BINDTODEVICE, BINDTOIFINDEX
  - why: a process that shares descriptors could change them under another's call
    calls: {clone: 0}
    needs: switch
    mask: 0x10400 # THREAD, FILES
    none_of: [0x400]
  - why: no filter can see whether it shares descriptors
    calls: {clone3: 0}
    needs: switch
    probe: true
  - why: a second listener could let the calls through that the first one checks
    calls: {seccomp: 1}
    needs: switch
    mask: 0x8
    one_of: [0]

# The calls whose paths the broker looks at: those that `change` under `watch_files`, and all in an audit.
# One that `opens` has the position of its flags.
watched:
  opens: {open: 1, openat: 2}
  change: [
    chmod, chown, creat, fchmodat, fchmodat2, fchownat, file_setattr, futimesat, lchown, link, linkat, lremovexattr,
    lsetxattr, mkdir, mkdirat, mknod, mknodat, openat2, removexattr, removexattrat, rename, renameat, renameat2, rmdir,
    setxattr, setxattrat, symlink, symlinkat, truncate, unlink, unlinkat, utime, utimensat, utimes,
  ]
  look: [
    access, chdir, execve, execveat, faccessat, faccessat2, lstat, newfstatat, readlink, readlinkat, stat, statfs, statx,
  ]

# As in syscalls.yaml. The launcher's are there. The facts are:
#   watch      some call is watched
#   sockets    socket calls are notified, or one of the next holds
#   relays     a published port, a way out, a peer socket, or the next
#   switch     the network mode; `fenced` is that in a sandbox, and `stand_ins` in a container
#   container  the process is that of `liteshield switch`
host_calls:
  core:
    epoll_wait: {why: Sleeps until a signal or a process's death}
    waitid: {why: Collects the workload and orphans}
    kill: {why: Forwards signals. Its PID namespace holds only the guest}
    read: {why: "Takes forwarded signals and SIGCHLD, and relays the terminal"}
    write: {why: "Sends reports to the launcher, and relays the terminal"}
    ioctl:
      why: Sets the terminals' modes and size. Nothing that injects input is allowed
      args: {1: {one_of: [0x5401, 0x5402, 0x540f, 0x5413, 0x5414, 0x541b, 0x5421]}}
      # TCGETS, TCSETS, TIOCGPGRP, TIOCGWINSZ, TIOCSWINSZ, FIONREAD, FIONBIO
    close: {why: "Hangs up the workload's terminal when the caller's is gone, and lets go of standard error"}
    exit_group: {why: Ends the process}
  monitor: # the syscall broker
    poll: {why: Sleeps until a call is notified or a socket is ready}
    restart_syscall: {why: The kernel resumes that sleep with it after a stop}
    epoll_wait: {why: Learns which are ready}
    epoll_ctl: {why: Stops watching what has ended}
    ioctl:
      why: Receives and answers notifications
      args: {1: {one_of: [0xc0502100, 0xc0182101, 0x40082102]}} # NOTIF_RECV, _SEND, _ID_VALID
    openat: {why: "Opens the caller's name and ID in its root, a read-only procfs"}
    read: {why: Reads them}
    close: {why: Closes them}
    write: {why: Sends reports to the launcher}
    clock_nanosleep: {why: Lets the launcher print a denial before the program complains of it}
    process_vm_readv: {needs: watch, why: Reads a path from the caller}
    openat2:
      needs: watch
      why: Follows it in the workload's tree
    readlinkat: {needs: watch, why: Spells where it leads}
    pidfd_open: {needs: sockets, why: Names a caller}
    pidfd_getfd: {needs: sockets, why: Copies the socket of a call}
    read_address: {call: process_vm_readv, needs: sockets, why: Copies its address}
    getsockopt: {needs: sockets, why: Looks at a socket}
    connect: {needs: sockets, why: "Learns a socket's state, and connects to a checked copy of an address"}
    fcntl:
      needs: sockets
      why: Keeps a socket from blocking, and carries its flags over
      args: {1: {one_of: [0, 3, 4, 10, 11, 15, 16]}} # DUPFD, and to get and set FL, SIG and OWN_EX
    recvmsg: {needs: sockets, why: Takes datagrams}
    sendmsg: {needs: sockets, why: Sends datagrams, args: {2: {one_of: [0]}}}
    futex:
      needs: sockets
      why: Asks the threads in the other network namespaces for a socket
      args: {1: {mask: 0xfffffe7f, one_of: [0, 1, 9]}}
    clock_gettime: {needs: sockets, why: Deadlines where the vDSO has no clock}
    socket:
      needs: relays
      why: TCP and UDP, in each of the three network namespaces
      args: {0: {one_of: [2, 10]}, 1: {one_of: [0x801, 0x802]}, 2: {one_of: [0]}}
    dial_peer:
      call: socket
      needs: peer_socket
      why: Connections to other peer sockets
      args: {0: {one_of: [1]}, 1: {one_of: [0x801]}, 2: {one_of: [0]}}
    gateway_pair:
      call: socketpair
      needs: gateway
      why: A connection to the gateway, which has no address that another process could reach
      args: {0: {one_of: [1]}, 1: {one_of: [0x801]}, 2: {one_of: [0]}}
    gateway_send: {call: sendmsg, needs: gateway, why: Hands the gateway its end of that, args: {2: {one_of: [0x4000]}}}
    setsockopt: {needs: relays, why: "Sets its own sockets up, and carries options over"}
    bind: {needs: relays, why: "Poses as a peer, and binds for the workload"}
    listen: {needs: relays, why: Listens for the workload}
    accept4: {needs: relays, why: Takes clients}
    getsockname: {needs: relays, why: Learns a socket's port}
    shutdown: {needs: relays, why: Passes on a half close}
    hand_in:
      call: ioctl
      needs: switch
      why: Puts a socket of the host in another's place
      args: {1: {one_of: [0x40182103]}} # NOTIF_ADDFD
    kcmp: {needs: switch, why: Finds a socket's duplicates and epoll sets, args: {2: {one_of: [0, 7]}}}
    newfstatat: {needs: switch, why: Counts a caller's descriptors and threads}
    dup3: {needs: switch, why: Registers a socket under the caller's number}
    epoll_create1: {needs: switch, why: Learns whether a listener is still open}
    getpeername: {needs: switch, why: Learns whether a socket is connected}
    process_vm_writev: {needs: fenced, why: Answers getsockname and getpeername}
    tune_listener:
      call: ioctl
      needs: container
      why: Asks to be woken on the caller's CPU
      args: {1: {one_of: [0x40082104]}} # NOTIF_SET_FLAGS
    pwrite64: {needs: stand_ins, why: Answers getsockname and getpeername}
    clone: {needs: stand_ins, why: Starts a child that makes a Unix socket's call, args: {0: {one_of: [0]}}}
    waitid: {needs: stand_ins, why: Collects it}
    fchdir: {needs: stand_ins, why: It takes the caller's directory}
    chroot: {needs: stand_ins, why: It takes the caller's root}
    umask: {needs: stand_ins, why: It takes the caller's mask}
    setgroups: {needs: stand_ins, why: It takes the caller's groups}
    setresgid: {needs: stand_ins, why: It takes the caller's group}
    setresuid: {needs: stand_ins, why: It takes the caller's user}
    capset: {needs: stand_ins, why: It gives up its capabilities}
    close_range: {needs: stand_ins, why: It gives up its descriptors}
    exit_group: {why: Ends the process}

# How many bits of each argument the kernel reads, if fewer than 64: `i` is 32 and `s` 16. A condition compares only
# those, or else a caller could slip past it by setting the others.
widths:
  read: "i"
  write: "i"
  open: "-is"
  close: "i"
  fstat: "i"
  poll: "-ii"
  lseek: "i-i"
  mmap: "--iii"
  rt_sigaction: "i"
  rt_sigprocmask: "i"
  ioctl: "ii"
  pread64: "i"
  pwrite64: "i"
  readv: "i-i"
  writev: "i-i"
  access: "-i"
  select: "i"
  msync: "--i"
  madvise: "--i"
  shmget: "i-i"
  shmat: "i-i"
  shmctl: "ii"
  dup: "i"
  dup2: "ii"
  getitimer: "i"
  alarm: "i"
  setitimer: "i"
  sendfile: "ii"
  socket: "iii"
  connect: "i-i"
  accept: "i"
  sendto: "i--i-i"
  recvfrom: "i--i"
  sendmsg: "i-i"
  recvmsg: "i-i"
  shutdown: "ii"
  bind: "i-i"
  listen: "ii"
  getsockname: "i"
  getpeername: "i"
  socketpair: "iii"
  setsockopt: "iii-i"
  getsockopt: "iii"
  clone: "i"
  exit: "i"
  wait4: "i-i"
  kill: "ii"
  semget: "iii"
  semop: "i-i"
  semctl: "iii"
  msgget: "ii"
  msgsnd: "i--i"
  msgrcv: "i---i"
  msgctl: "ii"
  fcntl: "ii"
  flock: "ii"
  fsync: "i"
  fdatasync: "i"
  ftruncate: "i"
  getdents: "i-i"
  fchdir: "i"
  mkdir: "-s"
  creat: "-s"
  readlink: "--i"
  chmod: "-s"
  fchmod: "is"
  chown: "-ii"
  fchown: "iii"
  lchown: "-ii"
  umask: "i"
  getrlimit: "i"
  getrusage: "i"
  ptrace: "-i"
  syslog: "i-i"
  setuid: "i"
  setgid: "i"
  setpgid: "ii"
  setreuid: "ii"
  setregid: "ii"
  getgroups: "i"
  setgroups: "i"
  setresuid: "iii"
  setresgid: "iii"
  getpgid: "i"
  setfsuid: "i"
  setfsgid: "i"
  getsid: "i"
  rt_sigqueueinfo: "ii"
  mknod: "-si"
  personality: "i"
  ustat: "i"
  fstatfs: "i"
  sysfs: "i"
  getpriority: "ii"
  setpriority: "iii"
  sched_setparam: "i"
  sched_getparam: "i"
  sched_setscheduler: "ii"
  sched_getscheduler: "i"
  sched_get_priority_max: "i"
  sched_get_priority_min: "i"
  sched_rr_get_interval: "i"
  mlockall: "i"
  modify_ldt: "i"
  prctl: "i"
  arch_prctl: "i"
  setrlimit: "i"
  umount2: "-i"
  swapon: "-i"
  reboot: "iii"
  sethostname: "-i"
  setdomainname: "-i"
  iopl: "i"
  ioperm: "--i"
  quotactl: "i-i"
  readahead: "i"
  setxattr: "----i"
  lsetxattr: "----i"
  fsetxattr: "i---i"
  fgetxattr: "i"
  flistxattr: "i"
  fremovexattr: "i"
  tkill: "ii"
  futex: "-ii--i"
  sched_setaffinity: "ii"
  sched_getaffinity: "ii"
  io_setup: "i"
  epoll_create: "i"
  getdents64: "i-i"
  semtimedop: "i-i"
  fadvise64: "i--i"
  timer_create: "i"
  timer_settime: "ii"
  timer_gettime: "i"
  timer_getoverrun: "i"
  timer_delete: "i"
  clock_settime: "i"
  clock_gettime: "i"
  clock_getres: "i"
  clock_nanosleep: "ii"
  exit_group: "i"
  epoll_wait: "i-ii"
  epoll_ctl: "iii"
  tgkill: "iii"
  mbind: "--i--i"
  set_mempolicy: "i"
  mq_open: "-is"
  mq_timedsend: "i--i"
  mq_timedreceive: "i"
  mq_notify: "i"
  mq_getsetattr: "i"
  waitid: "ii-i"
  add_key: "----i"
  request_key: "---i"
  keyctl: "i"
  ioprio_set: "iii"
  ioprio_get: "ii"
  inotify_add_watch: "i-i"
  inotify_rm_watch: "ii"
  migrate_pages: "i"
  openat: "i-is"
  mkdirat: "i-s"
  mknodat: "i-si"
  fchownat: "i-iii"
  futimesat: "i"
  newfstatat: "i--i"
  unlinkat: "i-i"
  renameat: "i-i"
  linkat: "i-i-i"
  symlinkat: "-i"
  readlinkat: "i--i"
  fchmodat: "i-s"
  faccessat: "i-i"
  pselect6: "i"
  ppoll: "-i"
  get_robust_list: "i"
  splice: "i-i--i"
  tee: "ii-i"
  sync_file_range: "i--i"
  vmsplice: "i--i"
  move_pages: "i----i"
  utimensat: "i--i"
  epoll_pwait: "i-ii"
  signalfd: "i"
  timerfd_create: "ii"
  eventfd: "i"
  fallocate: "ii"
  timerfd_settime: "ii"
  timerfd_gettime: "i"
  accept4: "i--i"
  signalfd4: "i--i"
  eventfd2: "ii"
  epoll_create1: "i"
  dup3: "iii"
  pipe2: "-i"
  inotify_init1: "i"
  preadv: "i-i"
  pwritev: "i-i"
  rt_tgsigqueueinfo: "iii"
  perf_event_open: "-iii"
  recvmmsg: "i-ii"
  fanotify_init: "ii"
  fanotify_mark: "ii-i"
  prlimit64: "ii"
  name_to_handle_at: "i---i"
  open_by_handle_at: "i-i"
  clock_adjtime: "i"
  syncfs: "i"
  sendmmsg: "i-ii"
  setns: "ii"
  process_vm_readv: "i"
  process_vm_writev: "i"
  kcmp: "iii"
  sched_setattr: "i-i"
  sched_getattr: "i-ii"
  renameat2: "i-i-i"
  seccomp: "ii"
  getrandom: "--i"
  memfd_create: "-i"
  bpf: "i-i-i"
  execveat: "i---i"
  userfaultfd: "i"
  membarrier: "iii"
  mlock2: "--i"
  copy_file_range: "i-i--i"
  preadv2: "i-i--i"
  pwritev2: "i-i--i"
  pkey_mprotect: "---i"
  pkey_free: "i"
  statx: "i-ii"
  rseq: "-iii"
  pidfd_send_signal: "ii-i"
  io_uring_setup: "i"
  io_uring_enter: "iiii"
  io_uring_register: "ii-i"
  open_tree: "i-i"
  move_mount: "i-i-i"
  fsopen: "-i"
  fsconfig: "ii--i"
  fsmount: "iii"
  fspick: "i-i"
  pidfd_open: "ii"
  close_range: "iii"
  openat2: "i"
  pidfd_getfd: "iii"
  faccessat2: "i-ii"
  process_madvise: "i-iii"
  epoll_pwait2: "i-i"
  mount_setattr: "i-i"
  quotactl_fd: "iii"
  landlock_create_ruleset: "--i"
  landlock_add_rule: "ii-i"
  landlock_restrict_self: "ii"
  memfd_secret: "i"
  process_mrelease: "ii"
  futex_waitv: "-ii-i"
  cachestat: "i--i"
  fchmodat2: "i-si"
  futex_wake: "--ii"
  futex_wait: "---i-i"
  futex_requeue: "-iii"
  statmount: "---i"
  listmount: "---i"
  lsm_get_self_attr: "i--i"
  lsm_set_self_attr: "i-ii"
  lsm_list_modules: "--i"
  setxattrat: "i-i"
  getxattrat: "i-i"
  listxattrat: "i-i"
  removexattrat: "i-i"
  open_tree_attr: "i-i"
  file_getattr: "i---i"
  file_setattr: "i---i"
