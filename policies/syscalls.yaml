# The catalogue: every x86-64 syscall, what serves it, and the host calls that this takes.
# The runtime's dispatch table, the IPC stubs, the seccomp filters and docs/reference/syscalls.md come from it.

# Names for `syscalls.allow` and `syscalls.block`. "@default" is every syscall that is not blocked.
groups:
  basic: Start-up, identity, limits and exit, which every program needs
  memory: Mappings and the heap
  threads: Threads, futexes and scheduling
  process: Starting programs, waiting for them, and process groups
  signal: Handling and sending signals
  time: Clocks, sleeps and timers
  file-io: Reading and writing through descriptors, and looking files up
  file-system: Creating, removing and changing names and attributes
  io-event: poll, select, epoll and event descriptors
  ipc: Pipes, System V objects and message queues
  network-io: Sockets
  identity: Changing user, group and capabilities
  debug: Tracing the sandbox's own processes and reading their memory

# The host calls that each process may be given. The key names the rule, and the call too unless `call` does.
#   always  the process has it under every policy; otherwise an allowed syscall or operation must ask for it
#   needs   a fact of the plan without which it is left out: `writable` is any writable mount, `publish` any
#           published TCP port, `publish_udp` any UDP one, `egress` any `network.allow` rule or an audit, `peer_socket` one of its own in a
#           composition, `unix` another sandbox's peer socket or a mount with `sockets` to connect to
#           `host_sockets` is a mount with `sockets`, and `bound_sockets` such a mount that is writable
#           Also `cgroup`, a limit that takes one or a report; `report`; and `manager`, a workload of a composition
#           `writable` leaves out ext2 volumes and plugins: `stored` and `writable_stored` are for either, and
#           `writable_volume` for the first alone
#           `writable_host` is a writable mount of the type `host`, and `strict_host` any such mount that is not `cached`
#           `private` is a tmpfs, an overlay or a writable image, which the runtime keeps unless there is a manager, and
#           `writable_tree` a mount whose names fs changes: a writable host mount, or one of those under a manager
#           `changes` is `run --changes`, and `watches` says that the guest's cache of the host's names has inotify
#           `owners` is a writable host mount under `user` or `users`, and `layers` an overlay or a writable image
#           `kvm` is that engine, `debugger` is `run --gdb`, and `passed_fds` is `run --pass-fd`
#           Under `mode: stack` net has `stack` in place of the first three, which go to the NAT service as `nat_...`,
#           and `host_streams` only with a peer socket or `unix`. In other modes it always has that
#           `switch` is `mode: switch`
#           `gateway` is any `network.http` rule, and `is_gateway` the sandbox of that gateway itself
#           `no_fsgsbase` is a host that does not let programs use those instructions
#   args    conditions by argument position, which must all hold:
#             one_of: [values], optionally under `mask`; without a mask all 64 bits are compared
#             any_bit: at least one of these bits is set
host_calls:
  guest:
    mmap: {always: true, why: The loader maps programs and the runtime maps its stacks}
    munmap: {always: true, why: Releases mappings}
    mprotect: {always: true, why: The loader sets segment rights and the patcher rewrites call sites}
    futex: &futex
      always: true
      why: Every sleep and wake-up. Priority inheritance is left out for its record of kernel bugs
      # WAIT, WAKE, REQUEUE, CMP_REQUEUE, WAKE_OP, WAIT_BITSET, WAKE_BITSET; the mask drops two modifier flags
      args: {1: {mask: 0xfffffe7f, one_of: [0, 1, 3, 4, 5, 9, 10]}}
    exit_group: {always: true, why: Ends a process}
    rt_sigaction: {always: true, why: The runtime receives each handled signal first}
    rt_sigprocmask: {always: true, why: Keeps the kernel's mask in step with the program's}
    rt_sigreturn: {always: true, why: "Returns from traps and handlers, and gives each thread the stack that they run on"}
    segment_bases:
      call: arch_prctl
      always: true
      needs: no_fsgsbase
      why: FS is the program's thread pointer and GS the runtime's
      args: {0: {one_of: [0x1001, 0x1002, 0x1003]}} # SET_GS, SET_FS, GET_FS
    prctl:
      always: true
      why: Arms Syscall User Dispatch in each thread, and names threads
      # SET_ and GET_PDEATHSIG, SET_ and GET_NAME, SET_CHILD_SUBREAPER, SET_SYSCALL_USER_DISPATCH
      args: {0: {one_of: [1, 2, 15, 16, 36, 59]}}
    timer_slack: {call: prctl, why: Says how late the thread's own sleeps may end, args: {0: {one_of: [29, 30]}}} # SET_ and GET_TIMERSLACK
    futex_hash:
      call: prctl
      always: true
      needs: futex_hash
      why: Gives a process a futex hash of the size that `scheduling.futex_slots` asks for
      args: {0: {one_of: [78]}} # PR_FUTEX_HASH
    clock_gettime: {always: true, why: Clocks that the vDSO does not serve, args: {0: {mask: 0x80000000, one_of: [0]}}}
    # A negative clock names a process or a thread. Linux lets anyone read that of a process.
    own_cpu_clock: {call: clock_gettime, always: true, why: The process's own CPU time, args: {0: {mask: 0xfffffffc, one_of: [0xfffffff8]}}}
    thread_cpu_clock: {call: clock_gettime, always: true, why: The CPU time of one of its threads, args: {0: {any_bit: 4}}}
    kill: {always: true, why: "Signals and timers. A PID namespace or Landlock's scope bounds its reach, with a private session"}
    rt_tgsigqueueinfo: {always: true, why: "Signals one thread of the guest, with or without a value"}
    close:
      always: true
      why: Drops a file that fs handed in. Descriptors 0 to 7 are pinned, so execveat can only run the runtime
      args: {0: {any_bit: 0xffff8}}
    read:
      always: true
      why: Reads the standard streams
      args: {0: {one_of: [0, 1, 2]}}
    write:
      always: true
      why: Writes the standard streams and wakes core and net
      args: {0: {one_of: [0, 1, 2, 5, 6]}}
    read_passed: {call: read, always: true, needs: passed_fds, why: Reads a descriptor that the caller passed, args: &passed {0: {one_of: [10, 11, 12, 13, 14]}}}
    write_passed: {call: write, always: true, needs: passed_fds, why: Writes a descriptor that the caller passed, args: *passed}
    seek_passed: {call: lseek, always: true, needs: passed_fds, why: Moves in a file that the caller passed, args: *passed}
    flush_passed: {call: fsync, always: true, needs: passed_fds, why: Flushes a file that the caller passed, args: *passed}
    pread64: {always: true, why: "Reads a file that fs handed in, and random bytes"}
    pwrite64: {needs: writable, why: Writes a file that fs handed in}
    private_write: {call: pwrite64, always: true, needs: private, why: Writes a private file that is large or mapped}
    private_release: {call: madvise, always: true, needs: private, why: Returns the memory of deleted private files, args: {2: {one_of: [9]}}} # REMOVE
    poll_events: {call: ppoll, always: true, needs: watches_strict, why: Learns that no name on a strict mount has changed unseen}
    fstat: {always: true, needs: watches_strict, why: Reads the attributes of a file that fs handed in, args: {0: {any_bit: 0xffff8}}}
    ftruncate: {needs: writable_host, why: "Changes the size of a file that fs handed in, as fs would on request", args: {0: {any_bit: 0xffff8}}}
    fcntl:
      needs: writable_host
      why: Locks a file that fs handed in, as fs would on request
      args: {0: {any_bit: 0xffff8}, 1: {one_of: [36, 37]}} # F_OFD_GETLK, F_OFD_SETLK
    utimensat:
      needs: writable_host
      why: Dates a file that fs handed in, as fs would on request. It takes no path
      args: {0: {any_bit: 0xffff8}, 1: {one_of: [0]}, 3: {one_of: [0]}}
    lseek:
      why: Moves a standard stream that is a file
      args: {0: {one_of: [0, 1, 2]}}
    madvise: &madvise
      why: Allocators return memory with it
      # NORMAL, RANDOM, SEQUENTIAL, WILLNEED, DONTNEED, FREE, DONTFORK, DOFORK, HUGEPAGE, NOHUGEPAGE,
      # DONTDUMP, DODUMP, WIPEONFORK, KEEPONFORK
      args: {2: {one_of: [0, 1, 2, 3, 4, 8, 10, 11, 14, 15, 16, 17, 18, 19]}}
    mremap: {why: Moves and resizes mappings}
    msync: {needs: writable_host, why: Flushes a shared mapping of a host file}
    msync_layers: {call: msync, needs: layers, why: Flushes a shared mapping of an overlay's file}
    find_holes: {call: madvise, why: Checks that a range is mapped, args: {2: {one_of: [17]}}} # DODUMP
    clone:
      why: Threads and processes, without new namespaces, tracing or pidfds
      args: {0: {mask: 0xfe82b080, one_of: [0]}}
    exit: {why: Ends a thread}
    execveat:
      why: Replaces the process with a fresh runtime, which loads the program
      args: {0: {one_of: [4]}, 4: {one_of: [0x1000]}} # the runtime's descriptor, AT_EMPTY_PATH
    waitid: {why: Collects children or looks at them}
    set_robust_list: {why: The kernel releases a dead thread's robust mutexes}
    rt_sigtimedwait: {why: Takes a blocked signal}
    rt_sigpending: {why: Lists blocked signals that wait}
    rt_sigqueueinfo: {why: Sends a signal with a value to a process of the guest}
    setsid: {why: Starts a session}
    setpgid: {why: Moves a process between the guest's groups}
    prlimit64: &limits
      why: Sets the caller's own limits, except on core dumps, which would start the host's crash handler
      args: {0: {one_of: [0]}, 1: {one_of: [0, 1, 2, 3, 5, 6, 8, 9, 10, 11, 12, 13, 14, 15]}}
    getrusage: {why: Reads CPU time and memory use}
    sched_yield: {why: Gives up the CPU}
    mlock2: {why: "Keeps memory out of swap, within the caller's limit"}
    munlock: {why: Undoes that}
    fsync:
      why: Flushes a standard stream that is a file
      args: {0: {one_of: [0, 1, 2]}}
    # Net hands in only connected sockets. Nothing here may take an address, or change where one leads.
    take_socket:
      call: recvmsg
      always: true
      needs: switch
      why: Takes a connected socket from net
      args: {0: {one_of: [7]}}
    receive:
      call: recvfrom
      always: true
      needs: switch
      why: Reads a socket that net handed in
      args: {3: {mask: 0xffffffdd, one_of: [0]}, 4: {one_of: [0]}} # at most MSG_PEEK and MSG_TRUNC; no address
    send:
      call: sendto
      always: true
      needs: switch
      why: Writes a socket that net handed in, with no address and no Fast Open
      args: {3: {mask: 0xffff3f7f, one_of: [0]}, 4: {one_of: [0]}} # at most MSG_EOR, MSG_NOSIGNAL and MSG_MORE
    poll_sockets: {call: ppoll, always: true, needs: switch, why: Waits for those sockets}
    make_host_set: {call: epoll_create1, always: true, needs: switch, why: "Watches many of them, and hears wake-ups meanwhile"}
    change_host_set: {call: epoll_ctl, always: true, needs: switch, why: Adds a socket to such a set}
    harvest_host_set: {call: epoll_wait, always: true, needs: switch, why: Takes such a set's events}
    ring_bell:
      call: write
      always: true
      needs: switch
      why: Wakes a thread that is waiting for sockets
      args: {0: {mask: 0xffffffffffffffe0, one_of: [32]}} # the eventfds at 32 to 63
    shut_down:
      call: shutdown
      needs: switch
      why: Half closes a socket that net handed in
      args: {0: {any_bit: 0xffff8}}
    switch_random: {call: getrandom, always: true, needs: switch, why: Random bytes. The queue of sockets has the place of /dev/urandom}
    count_queued: {call: ioctl, needs: switch, why: Counts a socket's queued bytes, args: {1: {one_of: [0x5411, 0x541b]}}} # TIOCOUTQ, FIONREAD
    # SO_SNDBUF, SO_RCVBUF, SO_KEEPALIVE, SO_OOBINLINE, SO_PRIORITY. With SO_LINGER, net's close could block.
    set_socket_option: {call: setsockopt, needs: switch, why: &tune Tunes a socket that net handed in, args: {1: {one_of: [1]}, 2: {one_of: [7, 8, 9, 10, 12]}}}
    # TCP_NODELAY, _MAXSEG, _CORK, _KEEPIDLE, _KEEPINTVL, _KEEPCNT, _QUICKACK, _USER_TIMEOUT, _NOTSENT_LOWAT
    set_tcp_option: {call: setsockopt, needs: switch, why: *tune, args: {1: {one_of: [6]}, 2: {one_of: [1, 2, 3, 4, 5, 6, 12, 18, 25]}}}
    # IP_TOS and IP_TTL; IPV6_UNICAST_HOPS and IPV6_TCLASS
    set_ip_option: {call: setsockopt, needs: switch, why: *tune, args: {1: {one_of: [0]}, 2: &ip_options {one_of: [1, 2]}}}
    set_ipv6_option: {call: setsockopt, needs: switch, why: *tune, args: {1: {one_of: [41]}, 2: &ipv6_options {one_of: [16, 67]}}}
    # The same, and SO_ERROR, TCP_INFO and TCP_CONGESTION
    get_socket_option: {call: getsockopt, needs: switch, why: &ask "Reads such a socket's options, error and statistics", args: {1: {one_of: [1]}, 2: {one_of: [4, 7, 8, 9, 10, 12]}}}
    get_tcp_option: {call: getsockopt, needs: switch, why: *ask, args: {1: {one_of: [6]}, 2: {one_of: [1, 2, 3, 4, 5, 6, 11, 12, 13, 18, 25]}}}
    get_ip_option: {call: getsockopt, needs: switch, why: *ask, args: {1: {one_of: [0]}, 2: *ip_options}}
    get_ipv6_option: {call: getsockopt, needs: switch, why: *ask, args: {1: {one_of: [41]}, 2: *ipv6_options}}
    # Under `engine: kvm` this filter is the monitor's, which adds these for itself. It passes no ioctl on for the
    # guest, and marks its other calls with a sixth argument that the guest cannot give.
    kvm_device:
      call: ioctl
      always: true
      needs: kvm
      why: Creates each process's virtual machine
      args: {0: {one_of: [7, 8]}, 1: {one_of: [0xae00, 0xae01, 0xc008ae05]}} # GET_API_VERSION, CREATE_VM, GET_SUPPORTED_CPUID
    kvm_machine:
      call: ioctl
      always: true
      needs: kvm
      why: Gives the machine memory and vCPUs, runs them, and keeps their clocks right. It gets no device and no interrupt controller
      # CREATE_VCPU, SET_USER_MEMORY_REGION, RUN, GET_ and SET_SREGS, SET_MSRS, SET_CPUID2, GET_ and SET_VCPU_EVENTS,
      # GET_ and SET_XSAVE, SET_XCRS, SET_ and GET_DEVICE_ATTR
      args:
        1:
          one_of: [0xae41, 0x4020ae46, 0xae80, 0x8138ae83, 0x4138ae84, 0x4008ae89, 0x4008ae90, 0x8040ae9f, 0x4040aea0,
                   0x9000aea4, 0x5000aea5, 0x4188aea7, 0x4018aee1, 0x4018aee2]
    kvm_probe:
      call: madvise
      always: true
      needs: kvm
      why: Finds out whether a guest's page can be touched, and where the vDSO ends
      args: {2: {one_of: [0, 17, 22, 23]}, 5: &monitors_own {one_of: [0x6f776e]}} # NORMAL, DODUMP, POPULATE_READ, POPULATE_WRITE
    kvm_uprobe:
      call: madvise
      always: true
      needs: kvm
      why: Reads the instruction that a host's uprobe hides, and keeps Linux from writing the probe again
      args: {2: {one_of: [1, 2, 24]}, 5: *monitors_own} # RANDOM, SEQUENTIAL, DONTNEED_LOCKED
    kvm_thread: {call: arch_prctl, always: true, needs: kvm, why: Sets the monitor's thread pointer, args: {0: {one_of: [0x1002]}}} # SET_FS
    kvm_identity: {call: set_tid_address, always: true, needs: kvm, why: "Tells each thread its ID, and wakes whoever joins it"}
    kvm_random: {call: getrandom, always: true, needs: kvm, why: "Random bytes, also for the guest's addresses. /dev/kvm has the place of /dev/urandom"}
    kvm_stack:
      call: prlimit64
      always: true
      needs: kvm
      why: Reads the size of the guest's stack
      args: {0: {one_of: [0]}, 1: {one_of: [3]}, 2: {one_of: [0]}, 5: *monitors_own}
    kvm_porter:
      call: clone
      always: true
      needs: kvm
      why: Starts the thread that reads and writes files for a busy guest, which then needs no exit
      args: {0: {one_of: [0x90f00]}, 5: *monitors_own}
    kvm_porter_exit: {call: exit, always: true, needs: kvm, why: Ends that thread, args: {5: *monitors_own}}
    debugger_read: {call: read, always: true, needs: debugger, why: Takes GDB's packets, args: {0: {one_of: [8]}}}
    debugger_write: {call: write, always: true, needs: debugger, why: Answers them, args: {0: {one_of: [8]}}}
    debugger_watch:
      call: ioctl
      always: true
      needs: debugger
      why: Notices GDB's Ctrl-C while the program runs
      args: {0: {one_of: [8]}, 1: {one_of: [0x5421, 0x5452]}} # FIONBIO, FIOASYNC
  core:
    epoll_wait: {always: true, why: "Sleeps until a request, a signal or a process's death"}
    epoll_ctl: {always: true, why: Watches processes and standard streams}
    pidfd_open: {always: true, why: Learns when a guest process dies}
    waitid: {always: true, why: Collects the workload and orphans}
    kill: {always: true, why: Forwards signals. It can reach only the guest}
    clock_gettime: {always: true, why: Reads the CPU time of one guest process for another}
    futex: &wake {always: true, why: Wakes guest threads, args: {1: {one_of: [1]}}}
    read: {always: true, why: Takes forwarded signals and SIGCHLD}
    write: &report {always: true, why: Sends reports to the launcher}
    close: {always: true, why: "Drops pidfds, and a standard stream that the workload has closed"}
    exit_group: &exit {always: true, why: Ends the process}
    statx: {why: Describes a standard stream}
    count_passed: {call: ioctl, always: true, needs: passed_fds, why: Counts the input of a descriptor that the caller passed, args: {1: {one_of: [0x541b]}}} # FIONREAD
    sched_setattr: {why: Lowers a guest thread's priority or changes its policy}
    sched_setaffinity: {why: Pins a guest thread to CPUs}
    ioctl:
      why: Reads and sets terminal modes. Nothing that injects input is allowed
      args: {0: {one_of: [0, 1, 2]}, 1: {one_of: [0x5401, 0x5402, 0x540b, 0x5413, 0x541b]}}
      # TCGETS, TCSETS, TCFLSH, TIOCGWINSZ, FIONREAD
  fs:
    ioctl:
      always: true
      why: Receives and answers the doorbell, and hands files and standard streams in
      args: {1: {one_of: [0xc0502100, 0xc0182101, 0x40182103, 0x40082104]}} # NOTIF_RECV, _SEND, _ADDFD, _SET_FLAGS
    futex:
      always: true
      why: Lets its threads take turns and asks the file finder
      args: {1: {mask: 0xfffffe7f, one_of: [0, 1, 9]}}
    openat2: {always: true, why: Opens beneath a mount without following links}
    statx: {always: true, why: Reads attributes}
    readlinkat: {always: true, why: Reads links to resolve them inside the sandbox}
    faccessat2: {always: true, why: Checks permissions}
    close: {always: true, why: Closes files}
    write: {always: true, why: "Sends reports to the launcher, and writes a standard stream that was reopened"}
    exit_group: *exit
    manager_read: {call: read, always: true, needs: manager, why: Takes live updates}
    pread64: {why: Reads files}
    pwrite64: {needs: writable, why: Writes files}
    getdents64: {why: Lists directories}
    lseek: {why: "Positions a directory listing or a reopened standard stream, and finds holes"}
    mknodat:
      needs: writable_tree
      why: Makes files, FIFOs and socket names, never devices
      args: {2: {mask: 0x2000, one_of: [0]}} # both kinds of device have this bit in their type
    make_socket:
      call: socket
      always: true
      needs: bound_sockets
      why: Makes the socket through which the host reaches one that the workload binds
      args: {0: {one_of: [1]}, 1: {one_of: [0x801, 0x802]}, 2: {one_of: [0]}} # UNIX; non-blocking STREAM and DGRAM
    socket_mode: {call: fchmodat, always: true, needs: bound_sockets, why: Gives that socket its mode before it has a name}
    bind: {always: true, needs: bound_sockets, why: Binds it in a folder that fs has opened without following links}
    offer_socket: {call: sendmsg, always: true, needs: bound_sockets, why: Hands it to net, args: {2: {one_of: [0x4000]}}} # MSG_NOSIGNAL
    mkdirat: {needs: writable_tree, why: Makes directories}
    unlinkat: {needs: writable_tree, why: Removes names}
    renameat2: {needs: writable_tree, why: Renames}
    linkat: {needs: writable_tree, why: Makes hard links}
    symlinkat: {needs: writable_tree, why: Makes symbolic links}
    fchmodat: {needs: writable_tree, why: Changes modes}
    fchownat: {needs: writable_tree, why: Changes owners}
    utimensat: {needs: writable_tree, why: Changes times}
    ftruncate: {needs: writable, why: Changes sizes}
    fallocate: {needs: writable, why: Reserves space and punches holes}
    fsync: {needs: writable, why: Makes writes durable}
    fstatfs: {why: Reads free space}
    flock: {why: Whole-file locks}
    fcntl:
      why: Record locks, O_APPEND and seals
      args: {1: {one_of: [0, 4, 36, 37, 1033, 1034]}} # F_DUPFD, F_SETFL, F_OFD_GETLK, F_OFD_SETLK, F_ADD_SEALS, F_GET_SEALS
    flush: {call: fcntl, always: true, needs: writable_host, why: "Copies a descriptor, whose close tells of a failed write", args: {1: {one_of: [0]}}}
    flush_by_sync: {call: fsync, always: true, needs: writable_host, why: "Tells of a failed write when no descriptor is left to copy"}
    whiteout: {call: mknodat, always: true, needs: changes, why: Marks a name as removed in an overlay's changes, args: {3: {one_of: [0]}}} # the device 0:0
    changes_mkdirat: &changes {call: mkdirat, always: true, needs: changes, why: Repeats an overlay's changes on the disk}
    changes_symlinkat: {<<: *changes, call: symlinkat}
    changes_linkat: {<<: *changes, call: linkat}
    changes_unlinkat: {<<: *changes, call: unlinkat}
    changes_renameat2: {<<: *changes, call: renameat2}
    changes_fchmodat: {<<: *changes, call: fchmodat}
    changes_utimensat: {<<: *changes, call: utimensat}
    changes_setxattr: {<<: *changes, call: setxattr}
    changes_removexattr: {<<: *changes, call: removexattr}
    changes_syncfs: {<<: *changes, call: syncfs}
    private_memory: &private {call: memfd_create, always: true, needs: private, why: Holds a private file that is large or mapped, args: {1: {one_of: [0, 2]}}}
    private_write: {<<: *private, call: pwrite64, args: {}}
    private_resize: {<<: *private, call: ftruncate, args: {}}
    private_seek: {<<: *private, call: lseek, args: {}}
    lower_list: &lower {call: getdents64, always: true, needs: layers, why: Reads an overlay's lower layer}
    lower_names: {<<: *lower, call: listxattr}
    lower_values: {<<: *lower, call: getxattr}
    own_new_files: {call: fchownat, always: true, needs: owners, why: Gives a new file to the user who made it}
    volume_memory: {call: memfd_create, always: true, needs: stored, why: Holds a volume's or a plugin's file that is mapped or locked, args: {1: {one_of: [0]}}}
    volume_resize: {call: ftruncate, always: true, needs: stored, why: Keeps a mapped file's size}
    volume_write: {call: pwrite64, always: true, needs: stored, why: "Fills a mapped file, and writes a writable image"}
    volume_seek: {call: lseek, always: true, needs: stored, why: Finds a mapped file's data and size}
    volume_loans: {call: fcntl, always: true, needs: stored, why: Learns whether a file is still mapped, args: {1: {one_of: [36, 37]}}}
    volume_clock: {call: clock_gettime, always: true, needs: writable_stored, why: Time stamps where the vDSO has no clock}
    volume_sync: {call: fsync, always: true, needs: writable_volume, why: Makes an image durable}
    volume_zero: {call: fallocate, needs: writable_volume, why: Zeroes blocks that a file reserves or gives up}
    volume_end: {call: read, always: true, needs: writable_stored, why: Learns that it is time to close volumes and plugins}
    syncfs: {needs: writable_tree, why: Makes all writes to a mount durable}
    memfd_create:
      needs: writable
      why: Makes files in memory, also for System V segments
      args: {1: {one_of: [0, 2]}} # MFD_ALLOW_SEALING
    getxattr: {why: Reads a user attribute}
    file_capabilities: {call: getxattr, always: true, needs: writable_host, why: Keeps a program that has capabilities from being mapped for writing}
    pid_file_marks: {call: fcntl, always: true, needs: writable_host, why: Keeps other sandboxes from a PID file that is in use, args: {1: {one_of: [36, 37]}}}
    listxattr: {why: Lists user attributes}
    setxattr: {needs: writable_tree, why: Sets a user attribute}
    removexattr: {needs: writable_tree, why: Removes a user attribute}
    inotify_init1: {why: "Watches files, for changes from outside too"}
    inotify_add_watch: {why: Watches a file that fs has resolved}
    inotify_rm_watch: {why: Ends a watch}
    epoll_ctl: {why: Waits for inotify's events}
    epoll_wait: {why: Waits for inotify's events}
    read: {why: Takes inotify's events}
    count_events: {call: ioctl, why: Asks whether inotify has events, args: {1: {one_of: [0x541b]}}} # FIONREAD
  net:
    epoll_wait: {always: true, why: Sleeps until a socket or a ring is ready}
    epoll_ctl: {always: true, why: Watches connections}
    accept4: {always: true, needs: publish, why: Takes clients of published ports}
    socket:
      always: true
      needs: egress
      why: "Outgoing TCP and UDP, and queries to the host's name server"
      args: {0: {one_of: [2, 10]}, 1: {one_of: [0x801, 0x802]}, 2: {one_of: [0]}} # INET and INET6; non-blocking STREAM and DGRAM
    connect: {always: true, needs: egress, why: Connects to an address that net has checked}
    tune_tcp: &tune_tcp
      call: setsockopt
      always: true
      needs: egress
      why: Turns Nagle's algorithm off and keepalive on for an outgoing connection
      args: {1: {one_of: [6]}, 2: {one_of: [1, 4]}} # TCP_NODELAY, TCP_KEEPIDLE
    keep_alive: &keep_alive {<<: *tune_tcp, args: {1: {one_of: [1]}, 2: {one_of: [9]}}} # SO_KEEPALIVE
    recvmsg: {always: true, needs: publish_udp, why: Takes datagrams on published ports}
    sendmsg:
      always: true
      needs: publish_udp
      why: Answers a client of a published UDP port
      args: {2: {one_of: [0]}} # no flags, so it cannot connect a TCP socket
    hand_in:
      call: sendmsg
      always: true
      needs: switch
      why: Hands a connected socket to the guest
      args: {2: {one_of: [0]}}
    finish: {call: shutdown, always: true, needs: switch, why: "Ends a connection, whatever copies the guest has"}
    reset: &reset
      call: setsockopt
      always: true
      needs: switch
      why: Resets a connection that is cut short, so that its peer does not take it for whole
      args: {1: {one_of: [1]}, 2: {one_of: [13]}} # SO_LINGER
    reset_client: {<<: *reset, needs: publish}
    reset_server: {<<: *reset, needs: egress}
    peer_accept: {call: accept4, always: true, needs: peer_socket, why: Takes clients of the peer socket}
    unix_socket:
      call: socket
      always: true
      needs: unix
      why: Connections to the Unix sockets in net's own root
      args: {0: {one_of: [1]}, 1: {one_of: [0x801]}, 2: {one_of: [0]}} # UNIX, non-blocking STREAM
    unix_datagram_socket:
      call: socket
      always: true
      needs: host_sockets
      why: Sends a datagram to a Unix socket in net's own root
      args: {0: {one_of: [1]}, 1: {one_of: [0x802]}, 2: {one_of: [0]}} # UNIX, non-blocking DGRAM
    take_bound: {call: recvmsg, always: true, needs: bound_sockets, why: Takes a Unix socket that fs has bound for the workload}
    listen: {always: true, needs: bound_sockets, why: Opens that socket to the host once the workload listens}
    bound_accept: {call: accept4, always: true, needs: bound_sockets, why: Takes its clients}
    client_user:
      call: getsockopt
      always: true
      needs: bound_sockets
      why: Learns which user such a client is
      args: {1: {one_of: [1]}, 2: {one_of: [17]}} # SO_PEERCRED
    gateway_pair:
      call: socketpair
      always: true
      needs: gateway
      why: A connection to the gateway, which has no address that another process could reach
      args: {0: {one_of: [1]}, 1: {one_of: [0x801]}, 2: {one_of: [0]}} # UNIX, non-blocking STREAM
    gateway_send:
      call: sendmsg
      always: true
      needs: gateway
      why: Hands the gateway its end of that
      args: {2: {one_of: [0x4000]}} # MSG_NOSIGNAL
    gateway_take: {call: recvmsg, always: true, needs: is_gateway, why: Takes that end}
    unix_pin: {call: openat2, always: true, needs: unix, why: Finds such a socket without following a link. It is withheld where net has a root of its own}
    unix_connect: {call: connect, always: true, needs: unix, why: Connects to a Unix socket that net has checked}
    read: {always: true, why: Fills rings from sockets}
    write: {always: true, why: Empties rings into sockets}
    shutdown: {needs: host_streams, why: Passes on a half close}
    close: {always: true, why: Closes connections}
    futex: *wake
    clock_gettime: &clock {always: true, why: Deadlines where the vDSO has no clock}
    getrandom: {always: true, needs: stack, why: Sequence numbers and ports that cannot be guessed}
    exit_group: *exit
  carrier:
    epoll_wait: {always: true, why: Sleeps until a socket or its link to net is ready}
    epoll_ctl: {always: true, why: Watches connections}
    accept4: {always: true, needs: nat_publish, why: Takes clients of published ports}
    socket:
      always: true
      needs: nat_egress
      why: A socket for each connection and UDP flow that net opens
      args: {0: {one_of: [2, 10]}, 1: {one_of: [0x801, 0x802]}, 2: {one_of: [0]}} # as net's
    connect: {always: true, needs: nat_egress, why: Connects to where net's packets go}
    tune_tcp: {<<: *tune_tcp, needs: nat_egress}
    keep_alive: {<<: *keep_alive, needs: nat_egress}
    reset: {<<: *reset, needs: null}
    recvmsg: {always: true, needs: nat_publish_udp, why: Takes datagrams on published ports}
    sendmsg:
      always: true
      needs: nat_publish_udp
      why: Answers a client of a published UDP port
      args: {2: {one_of: [0]}} # no flags, so it cannot connect a TCP socket
    read: {always: true, why: Takes packets from net and bytes from sockets}
    write: {always: true, why: Sends them}
    shutdown: {always: true, why: Passes on the end of a stream}
    close: {always: true, why: Closes connections}
    clock_gettime: *clock
    getrandom: {always: true, why: Sequence numbers}
    exit_group: *exit
  # Each plugin has the `always` calls, and those in its `host_calls`. One that is listed here keeps its conditions.
  plugin:
    execveat: {always: true, why: Starts the plugin under its filter, args: {0: {one_of: [4]}, 4: {one_of: [0x1000]}}}
    arch_prctl: {always: true, why: Sets the thread pointer, args: {0: {one_of: [0x1002]}}}
    set_tid_address: {always: true, why: Tells the C library its thread's ID}
    uname: {always: true, why: Before 2.36 glibc checks the kernel's version}
    getrandom: {always: true, why: Seeds malloc's checks}
    brk: {always: true, why: Grows the heap}
    mmap: {always: true, why: Maps the channel and allocates}
    mremap: {always: true, why: Reallocates}
    munmap: {always: true, why: Frees}
    mprotect: {always: true, why: Makes relocations read-only}
    madvise: {<<: *madvise, always: true}
    futex: {<<: *futex, why: Passes turns on the channel}
    write: {always: true, why: Prints messages}
    writev: {always: true, why: Prints messages with musl}
    clock_gettime: {always: true, why: Clocks that the vDSO does not serve}
    rt_sigaction: {always: true, why: "Catches SIGSYS, to name an undeclared call"}
    rt_sigprocmask: {always: true, why: Aborts}
    getpid: {always: true, why: Aborts}
    gettid: {always: true, why: Aborts}
    tgkill: {always: true, why: Aborts. Its PID namespace holds only its parent}
    tkill: {always: true, why: Aborts with musl}
    restart_syscall: {always: true, why: The kernel resumes a timed sleep with it after a stop}
    exit_group: *exit
    clone: {why: Threads but not processes, args: {0: {mask: 0xfe83b080, one_of: [0x10000]}}}
    prctl: {why: Names threads, args: {0: {one_of: [15, 16]}}}
    prlimit64: *limits
    mknodat: {why: "Makes files, FIFOs and socket names, never devices", args: {2: {mask: 0x2000, one_of: [0]}}}
  supervisor: # the launcher, the outer init, the cgroup cleaner and each plugin's parent
    read: {always: true, why: Takes the services' reports}
    write: {always: true, why: Prints reports and passes signals to core}
    waitid: {always: true, why: Learns that a service or the sandbox ended}
    kill: {always: true, why: "Ends fs after the workload and the sandbox after its timeout, and stops the launcher on Ctrl-Z"}
    rt_sigreturn: {always: true, why: Returns from the handler that forwards signals}
    close: {always: true, why: Lets go of standard error once the workload has, args: {0: {one_of: [2]}}}
    fstatfs: {always: true, needs: layers, why: Learns whether an overlay that is not kept was written}
    pread64: {always: true, needs: cgroup, why: "Reads the cgroups' counters, at the end and after a command has failed"}
    # A further filter pins every argument of unlinkat, openat2 and renameat2, and their paths are read-only.
    unlinkat: {always: true, needs: cgroup, why: Removes the sandbox's cgroups and a draft of the report}
    futex:
      always: true
      needs: cgroup
      why: Pauses while a cgroup empties
      args: {1: {one_of: [128]}} # WAIT_PRIVATE
    openat2: {always: true, needs: report, why: Creates a draft of the report}
    fsync: {always: true, needs: report, why: Makes the report durable}
    renameat2: {always: true, needs: report, why: Puts the report in its place}
    exit_group: *exit

# The requests that a guest can send. A service refuses one that no allowed syscall asks for.
#   arguments  up to six numbers; paths and data travel in the caller's buffer
#   needs      a fact of the plan that permits it, whatever syscalls are allowed
#   host       the service's host calls that the handler makes, beyond those it always has
# `base` is the open directory that a path starts from; with an empty path it is the file itself.
operations:
  fs_open: {service: fs, always: true, arguments: [base, flags, mode, handle, ahead]}
  fs_close_released: {service: fs, always: true, arguments: []}
  fs_look: {service: fs, always: true, arguments: [base, flags]}
  fs_look_ahead: {service: fs, always: true, arguments: [base, count, wants_bytes]}
  fs_check_hidden: {service: fs, always: true, arguments: [open_flags, new_type]}
  fs_check_move: {service: fs, always: true, arguments: []}
  fs_access: {service: fs, always: true, arguments: [base, flags, mode]}
  fs_get_path: {service: fs, always: true, arguments: [handle]}
  fs_open_parent: {service: fs, always: true, arguments: [base, handle]}
  fs_catch_up: {service: fs, always: true, arguments: [is_last]}
  fs_watch_names: {service: fs, needs: watches, arguments: [wants_descriptor], host: [inotify_init1, inotify_add_watch, inotify_rm_watch, read, fstatfs]}
  fs_flush: {service: fs, always: true, arguments: [handle]}
  fs_read: {service: fs, always: true, arguments: [handle, size, offset], host: [pread64]}
  fs_hand_in: {service: fs, always: true, arguments: [handle, survives_exec]}
  fs_place_streams: {service: fs, always: true, arguments: [given, taken, closed]}
  fs_reopen_stream: {service: fs, always: true, arguments: [stream, flags, handle]}
  fs_write: {service: fs, arguments: [handle, size, offset], host: [pwrite64, lseek]}
  fs_list: {service: fs, arguments: [handle, size, position], host: [getdents64, lseek]}
  fs_seek_data: {service: fs, arguments: [handle, offset, whence], host: [lseek]}
  fs_make_directory: {service: fs, arguments: [base, flags, mode], host: [mkdirat]}
  fs_make_node: {service: fs, arguments: [base, flags, mode], host: [mknodat]}
  fs_remove: {service: fs, arguments: [base, flags], host: [unlinkat]}
  fs_rename: {service: fs, arguments: [base, flags, new_base], host: [renameat2]}
  fs_link: {service: fs, arguments: [base, flags, new_base], host: [linkat]}
  fs_symlink: {service: fs, arguments: [base, flags], host: [symlinkat]}
  fs_change_mode: {service: fs, arguments: [base, flags, mode], host: [fchmodat]}
  fs_change_owner: {service: fs, arguments: [base, flags, user, group], host: [fchownat]}
  fs_set_times: {service: fs, arguments: [base, flags, access_seconds, access_nanos, modify_seconds, modify_nanos], host: [utimensat]}
  fs_truncate: {service: fs, arguments: [handle, size], host: [ftruncate]}
  fs_allocate: {service: fs, arguments: [handle, mode, offset, size], host: [fallocate, volume_zero]}
  fs_sync: {service: fs, arguments: [handle], host: [fsync]}
  fs_stat_filesystem: {service: fs, arguments: [base, flags], host: [fstatfs]}
  fs_set_append: {service: fs, arguments: [handle, append], host: [fcntl]}
  fs_lock_range: {service: fs, arguments: [handle, owner, command, wants_descriptor], host: [fcntl]}
  fs_release_ranges: {service: fs, always: true, arguments: [handle, owner]}
  fs_lock_file: {service: fs, arguments: [handle, command], host: [flock]}
  fs_bind_socket: {service: fs, arguments: [base, mode, type, channel], host: [mknodat]}
  fs_offer_socket: {service: fs, arguments: [base, channel]}
  fs_get_attribute: {service: fs, arguments: [base, flags, size], host: [getxattr]}
  fs_list_attributes: {service: fs, arguments: [base, flags], host: [listxattr]}
  fs_set_attribute: {service: fs, arguments: [base, flags, size, mode], host: [setxattr, getxattr]}
  fs_remove_attribute: {service: fs, arguments: [base, flags], host: [removexattr]}
  fs_create_watcher: {service: fs, arguments: [handle, endpoint], host: [inotify_init1, epoll_ctl, epoll_wait]}
  fs_add_watch: {service: fs, arguments: [base, flags, handle, mask], host: [inotify_add_watch, inotify_rm_watch]}
  fs_add_private_watch: {service: fs, arguments: [handle, file, is_directory, mask], host: [inotify_add_watch, inotify_rm_watch, memfd_create]}
  fs_tell_event: {service: fs, arguments: [file, mask, cookie]}
  fs_remove_watch: {service: fs, arguments: [handle, watch], host: [inotify_rm_watch]}
  fs_read_events: {service: fs, arguments: [handle, size], host: [read, count_events]}
  fs_create_memory_file: {service: fs, arguments: [handle, can_be_sealed, size], host: [memfd_create, ftruncate]}
  fs_seal: {service: fs, arguments: [handle, adds, seals], host: [fcntl]}
  fs_sync_mount: {service: fs, arguments: [handle], host: [syncfs]}
  fs_sync_mappings: {service: fs, arguments: []}
  fs_next_disk: {service: fs, arguments: [position]}
  core_report: {service: core, always: true, arguments: [kind, detail]}
  core_poll_stream: {service: core, always: true, arguments: [stream, events]}
  core_stat_stream: {service: core, arguments: [stream], host: [statx]}
  core_control_terminal: {service: core, arguments: [stream, command], host: [ioctl]}
  core_read_cpu_clock: {service: core, always: true, arguments: [process, kind]}
  core_set_scheduling: {service: core, arguments: [thread], host: [sched_setattr]}
  core_set_affinity: {service: core, arguments: [thread], host: [sched_setaffinity]}
  net_half_close: {service: net, host: [shutdown], arguments: []} # asked for through a channel's state

# One entry for each syscall.
#   class       delegable, non-delegable or blocked
#   service     who owns its effect: fs, core, net, the runtime itself, or the kernel for non-delegable calls
#   support     full, partial (`note` says how) or none, which gives ENOSYS and a message
#   through     it does another call's work with that call's host calls, and gives ENOSYS unless that is allowed outright
#   forward     the runtime passes it to the kernel unchanged
#   probe       libraries try it and fall back, so a refusal is ENOSYS, and a silent one unless the policy blocks it by name
#   host        the guest's host calls that the handler makes, beyond those it always has
#   operations  the requests that the handler sends, beyond those always allowed
#   reason      why it is blocked or not served
syscalls:
  read: {number: 0, class: delegable, service: fs, groups: [file-io], support: full}
  write: {number: 1, class: delegable, service: fs, groups: [file-io], support: full, host: [pwrite64], operations: [fs_write]}
  open: {number: 2, class: delegable, service: fs, groups: [file-io], support: partial, note: "Device nodes in mounts, and FIFOs that the host made, do not open"}
  close: {number: 3, class: delegable, service: runtime, groups: [file-io], support: full}
  stat: {number: 4, class: delegable, service: fs, groups: [file-io], support: full}
  fstat: {number: 5, class: delegable, service: fs, groups: [file-io], support: full, operations: [core_stat_stream]}
  lstat: {number: 6, class: delegable, service: fs, groups: [file-io], support: full}
  poll: {number: 7, class: delegable, service: runtime, groups: [io-event], support: full}
  lseek: {number: 8, class: delegable, service: fs, groups: [file-io], support: full, host: [lseek], operations: [fs_seek_data]}
  mmap: {number: 9, class: non-delegable, service: kernel, groups: [basic, memory], support: partial, note: "No shared file mappings under access: delegated"}
  mprotect: {number: 10, class: non-delegable, service: kernel, groups: [basic, memory], support: full}
  munmap: {number: 11, class: non-delegable, service: kernel, groups: [basic, memory], support: full}
  brk: {number: 12, class: non-delegable, service: kernel, groups: [basic, memory], support: full}
  rt_sigaction: {number: 13, class: non-delegable, service: kernel, groups: [basic, signal], support: full}
  rt_sigprocmask: {number: 14, class: non-delegable, service: kernel, groups: [basic, signal], support: full}
  rt_sigreturn: {number: 15, class: non-delegable, service: kernel, groups: [basic, signal], support: full}
  ioctl: {number: 16, class: delegable, service: core, groups: [file-io], support: partial, host: [count_queued], operations: [core_control_terminal], note: "FIONREAD, FIONBIO, FIOASYNC, FIOCLEX, FIONCLEX, RNDGETENTCNT, and those of terminals and network interfaces"}
  pread64: {number: 17, class: delegable, service: fs, groups: [file-io], support: full}
  pwrite64: {number: 18, class: delegable, service: fs, groups: [file-io], support: full, host: [pwrite64], operations: [fs_write]}
  readv: {number: 19, class: delegable, service: fs, groups: [file-io], support: full}
  writev: {number: 20, class: delegable, service: fs, groups: [file-io], support: full, host: [pwrite64], operations: [fs_write]}
  access: {number: 21, class: delegable, service: fs, groups: [file-io], support: full}
  pipe: {number: 22, class: delegable, service: runtime, groups: [ipc], support: partial, note: "No packet mode"}
  select: {number: 23, class: delegable, service: runtime, groups: [io-event], support: full}
  sched_yield: {number: 24, class: non-delegable, service: kernel, groups: [threads], support: full, forward: true, host: [sched_yield]}
  mremap: {number: 25, class: non-delegable, service: kernel, groups: [memory], support: full, host: [mremap]}
  msync: {number: 26, class: non-delegable, service: kernel, groups: [memory], support: partial, note: "Where no mount keeps what is written on a disk, MS_INVALIDATE does not fail on locked pages", host: [msync, msync_layers, find_holes, fsync], operations: [fs_sync_mappings]}
  mincore: {number: 27, class: delegable, service: runtime, groups: [memory], support: partial, host: [find_holes], note: "Every mapped page counts as resident, since the truth would show which of the host's files are cached"}
  madvise: {number: 28, class: non-delegable, service: kernel, groups: [memory], support: partial, host: [madvise], note: "Common advice only"}
  shmget: {number: 29, class: delegable, service: runtime, groups: [ipc], support: partial, operations: [fs_create_memory_file], note: "Needs a writable mount in the policy; at most 1,024 segments"}
  shmat: {number: 30, class: delegable, service: runtime, groups: [ipc], support: full}
  shmctl: {number: 31, class: delegable, service: runtime, groups: [ipc], support: partial, note: "No SHM_LOCK"}
  dup: {number: 32, class: delegable, service: runtime, groups: [file-io], support: full}
  dup2: {number: 33, class: delegable, service: runtime, groups: [file-io], support: full}
  pause: {number: 34, class: delegable, service: runtime, groups: [signal], support: full}
  nanosleep: {number: 35, class: delegable, service: runtime, groups: [time], support: full}
  getitimer: {number: 36, class: delegable, service: runtime, groups: [time], support: full}
  alarm: {number: 37, class: delegable, service: runtime, groups: [time], support: full}
  setitimer: {number: 38, class: delegable, service: runtime, groups: [time], support: full}
  getpid: {number: 39, class: delegable, service: runtime, groups: [basic], support: full}
  sendfile: {number: 40, class: delegable, service: fs, groups: [file-io, network-io], support: full, host: [pwrite64], operations: [fs_write]}
  socket: {number: 41, class: delegable, service: net, groups: [network-io], support: partial, note: "TCP, UDP, ping on the loopback, Unix sockets, and NETLINK_ROUTE for reading"}
  connect: {number: 42, class: delegable, service: net, groups: [network-io], support: partial, operations: [fs_offer_socket], note: "The host's SOCK_SEQPACKET sockets are not reached, and no descriptors cross"}
  accept: {number: 43, class: delegable, service: net, groups: [network-io], support: full}
  sendto: {number: 44, class: delegable, service: net, groups: [network-io], support: partial, operations: [fs_offer_socket], note: "Urgent data on the loopback only. MSG_MORE holds nothing back on a stream, and is refused for UDP"}
  recvfrom: {number: 45, class: delegable, service: net, groups: [network-io], support: partial, note: "Urgent data on the loopback only"}
  sendmsg: {number: 46, class: delegable, service: net, groups: [network-io], support: partial, operations: [fs_offer_socket], note: "Urgent data on the loopback only; the common control messages. MSG_MORE holds nothing back on a stream, and is refused for UDP"}
  recvmsg: {number: 47, class: delegable, service: net, groups: [network-io], support: partial, note: "Urgent data on the loopback only; the common control messages"}
  shutdown: {number: 48, class: delegable, service: net, groups: [network-io], support: full, host: [shut_down], operations: [net_half_close]}
  bind: {number: 49, class: delegable, service: net, groups: [network-io], support: full}
  listen: {number: 50, class: delegable, service: net, groups: [network-io], support: full}
  getsockname: {number: 51, class: delegable, service: net, groups: [network-io], support: full}
  getpeername: {number: 52, class: delegable, service: net, groups: [network-io], support: full}
  socketpair: {number: 53, class: delegable, service: net, groups: [network-io], support: partial, note: "Unix sockets"}
  setsockopt: {number: 54, class: delegable, service: net, groups: [network-io], support: partial, host: [set_socket_option, set_tcp_option, set_ip_option, set_ipv6_option], note: "Tuning options are stored and have no effect on a ring"}
  getsockopt: {number: 55, class: delegable, service: net, groups: [network-io], support: partial, host: [get_socket_option, get_tcp_option, get_ip_option, get_ipv6_option], note: "Tuning options are stored and have no effect on a ring"}
  clone: {number: 56, class: non-delegable, service: kernel, groups: [threads, process], support: partial, host: [clone, exit], note: "No namespaces. A process shares descriptors only along with memory and CLONE_FS, and cannot execute meanwhile"}
  fork: {number: 57, class: non-delegable, service: kernel, groups: [process], support: full, host: [clone]}
  vfork: {number: 58, class: non-delegable, service: kernel, groups: [process], support: full, host: [clone]}
  execve: {number: 59, class: non-delegable, service: kernel, groups: [process], support: full, host: [execveat]}
  exit: {number: 60, class: non-delegable, service: kernel, groups: [basic, threads], support: full, host: [exit]}
  wait4: {number: 61, class: non-delegable, service: kernel, groups: [process], support: full, host: [waitid]}
  kill: {number: 62, class: non-delegable, service: kernel, groups: [signal], support: full}
  uname: {number: 63, class: delegable, service: runtime, groups: [basic], support: full}
  semget: {number: 64, class: delegable, service: runtime, groups: [ipc], support: partial, note: "At most 1,024 sets of 256"}
  semop: {number: 65, class: delegable, service: runtime, groups: [ipc], support: full}
  semctl: {number: 66, class: delegable, service: runtime, groups: [ipc], support: full}
  shmdt: {number: 67, class: delegable, service: runtime, groups: [ipc], support: full}
  msgget: {number: 68, class: delegable, service: runtime, groups: [ipc], support: partial, note: "At most 1,024 queues, with 4,096 messages in all"}
  msgsnd: {number: 69, class: delegable, service: runtime, groups: [ipc], support: full}
  msgrcv: {number: 70, class: delegable, service: runtime, groups: [ipc], support: partial, note: "No MSG_COPY"}
  msgctl: {number: 71, class: delegable, service: runtime, groups: [ipc], support: full}
  fcntl: {number: 72, class: delegable, service: fs, groups: [file-io], support: partial, host: [fcntl], operations: [fs_set_append, fs_lock_range, fs_seal], note: "A lease sees only the sandbox's own opens. F_SETSIG needs rt_sigqueueinfo to be allowed. No F_NOTIFY"}
  flock: {number: 73, class: delegable, service: fs, groups: [file-io], support: full, operations: [fs_lock_file]}
  fsync: {number: 74, class: delegable, service: fs, groups: [file-io], support: full, host: [fsync], operations: [fs_sync]}
  fdatasync: {number: 75, class: delegable, service: fs, groups: [file-io], support: full, host: [fsync], operations: [fs_sync]}
  truncate: {number: 76, class: delegable, service: fs, groups: [file-io], support: full, host: [ftruncate], operations: [fs_truncate]}
  ftruncate: {number: 77, class: delegable, service: fs, groups: [file-io], support: full, host: [ftruncate], operations: [fs_truncate]}
  getdents: {number: 78, class: delegable, service: fs, groups: [file-io], support: full, through: getdents64}
  getcwd: {number: 79, class: delegable, service: fs, groups: [file-io], support: full}
  chdir: {number: 80, class: delegable, service: fs, groups: [file-io], support: full}
  fchdir: {number: 81, class: delegable, service: fs, groups: [file-io], support: full}
  rename: {number: 82, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_rename]}
  mkdir: {number: 83, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_make_directory]}
  rmdir: {number: 84, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_remove]}
  creat: {number: 85, class: delegable, service: fs, groups: [file-io], support: partial, note: "Device nodes in mounts, and FIFOs that the host made, do not open"}
  link: {number: 86, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_link]}
  unlink: {number: 87, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_remove]}
  symlink: {number: 88, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_symlink]}
  readlink: {number: 89, class: delegable, service: fs, groups: [file-io], support: full}
  chmod: {number: 90, class: delegable, service: fs, groups: [file-system], support: partial, operations: [fs_change_mode], note: "Files on host mounts cannot be made set-user-ID or set-group-ID"}
  fchmod: {number: 91, class: delegable, service: fs, groups: [file-system], support: partial, operations: [fs_change_mode], note: "Files on host mounts cannot be made set-user-ID or set-group-ID"}
  chown: {number: 92, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_change_owner]}
  fchown: {number: 93, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_change_owner]}
  lchown: {number: 94, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_change_owner]}
  umask: {number: 95, class: delegable, service: runtime, groups: [file-io], support: full}
  gettimeofday: {number: 96, class: delegable, service: runtime, groups: [time], support: full}
  getrlimit: {number: 97, class: delegable, service: runtime, groups: [basic], support: full}
  getrusage: {number: 98, class: non-delegable, service: kernel, groups: [basic], support: full, forward: true, host: [getrusage]}
  sysinfo: {number: 99, class: delegable, service: runtime, groups: [basic], support: partial, note: "Memory and load as the sandbox started"}
  times: {number: 100, class: non-delegable, service: kernel, groups: [time], support: full, host: [getrusage]}
  ptrace: {number: 101, class: delegable, service: runtime, groups: [debug], support: partial, host: [rt_sigpending], note: "No single steps, breakpoints or debug registers"}
  getuid: {number: 102, class: delegable, service: runtime, groups: [basic], support: full}
  syslog: {number: 103, class: blocked, reason: "Administers the host"}
  getgid: {number: 104, class: delegable, service: runtime, groups: [basic], support: full}
  setuid: {number: 105, class: delegable, service: runtime, groups: [identity], support: partial, note: "Among `user` and `users`, for the whole process"}
  setgid: {number: 106, class: delegable, service: runtime, groups: [identity], support: partial, note: "Among `user` and `users`, for the whole process"}
  geteuid: {number: 107, class: delegable, service: runtime, groups: [basic], support: full}
  getegid: {number: 108, class: delegable, service: runtime, groups: [basic], support: full}
  setpgid: {number: 109, class: non-delegable, service: kernel, groups: [process], support: full, host: [setpgid]}
  getppid: {number: 110, class: delegable, service: runtime, groups: [basic], support: full}
  getpgrp: {number: 111, class: delegable, service: runtime, groups: [process], support: full}
  setsid: {number: 112, class: non-delegable, service: kernel, groups: [process], support: full, host: [setsid]}
  setreuid: {number: 113, class: delegable, service: runtime, groups: [identity], support: partial, note: "Among `user` and `users`, for the whole process"}
  setregid: {number: 114, class: delegable, service: runtime, groups: [identity], support: partial, note: "Among `user` and `users`, for the whole process"}
  getgroups: {number: 115, class: delegable, service: runtime, groups: [basic], support: full}
  setgroups: {number: 116, class: delegable, service: runtime, groups: [identity], support: partial, note: "At most 64 groups"}
  setresuid: {number: 117, class: delegable, service: runtime, groups: [identity], support: partial, note: "Among `user` and `users`, for the whole process"}
  getresuid: {number: 118, class: delegable, service: runtime, groups: [basic], support: full}
  setresgid: {number: 119, class: delegable, service: runtime, groups: [identity], support: partial, note: "Among `user` and `users`, for the whole process"}
  getresgid: {number: 120, class: delegable, service: runtime, groups: [basic], support: full}
  getpgid: {number: 121, class: delegable, service: runtime, groups: [process], support: full}
  setfsuid: {number: 122, class: delegable, service: runtime, groups: [identity], support: partial, note: "Among `user` and `users`, for the whole process"}
  setfsgid: {number: 123, class: delegable, service: runtime, groups: [identity], support: partial, note: "Among `user` and `users`, for the whole process"}
  getsid: {number: 124, class: delegable, service: runtime, groups: [process], support: full}
  capget: {number: 125, class: delegable, service: runtime, groups: [basic], support: full}
  capset: {number: 126, class: delegable, service: runtime, groups: [identity], support: partial, note: "Only CAP_SETUID, CAP_SETGID and CAP_NET_BIND_SERVICE, which root has under `users`, and none inheritable"}
  rt_sigpending: {number: 127, class: non-delegable, service: kernel, groups: [signal], support: full, host: [rt_sigpending]}
  rt_sigtimedwait: {number: 128, class: non-delegable, service: kernel, groups: [signal], support: full, host: [rt_sigtimedwait]}
  rt_sigqueueinfo: {number: 129, class: non-delegable, service: kernel, groups: [signal], support: full, host: [rt_sigqueueinfo]}
  rt_sigsuspend: {number: 130, class: delegable, service: runtime, groups: [signal], support: full}
  sigaltstack: {number: 131, class: non-delegable, service: kernel, groups: [basic, signal], support: full}
  utime: {number: 132, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_set_times]}
  mknod: {number: 133, class: delegable, service: fs, groups: [file-system], support: partial, operations: [fs_make_node, fs_bind_socket], note: "No devices. Binding a Unix socket to a path needs one of these calls to be allowed"}
  uselib: {number: 134, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  personality: {number: 135, class: delegable, service: runtime, groups: [process], support: partial, note: "ADDR_NO_RANDOMIZE fixes the place of the program and its heap, but not of its stack and libraries. No READ_IMPLIES_EXEC, ADDR_COMPAT_LAYOUT or UNAME26"}
  ustat: {number: 136, class: delegable, service: fs, groups: [file-io], support: partial, probe: true, operations: [fs_stat_filesystem], note: "The devices of the sandbox's mount points"}
  statfs: {number: 137, class: delegable, service: fs, groups: [file-io], support: full, operations: [fs_stat_filesystem]}
  fstatfs: {number: 138, class: delegable, service: fs, groups: [file-io], support: full, operations: [fs_stat_filesystem]}
  sysfs: {number: 139, class: delegable, service: runtime, groups: [file-io], support: full, probe: true}
  getpriority: {number: 140, class: delegable, service: runtime, groups: [threads], support: full}
  setpriority: {number: 141, class: delegable, service: core, groups: [threads], support: full, operations: [core_set_scheduling]}
  sched_setparam: {number: 142, class: delegable, service: core, groups: [threads], support: partial, operations: [core_set_scheduling], note: "No real-time or deadline policy"}
  sched_getparam: {number: 143, class: delegable, service: runtime, groups: [threads], support: partial, note: "Changes from outside the sandbox do not show"}
  sched_setscheduler: {number: 144, class: delegable, service: core, groups: [threads], support: partial, operations: [core_set_scheduling], note: "No real-time or deadline policy"}
  sched_getscheduler: {number: 145, class: delegable, service: runtime, groups: [threads], support: partial, note: "Changes from outside the sandbox do not show"}
  sched_get_priority_max: {number: 146, class: delegable, service: runtime, groups: [threads], support: full}
  sched_get_priority_min: {number: 147, class: delegable, service: runtime, groups: [threads], support: full}
  sched_rr_get_interval: {number: 148, class: delegable, service: runtime, groups: [threads], support: partial, note: "One tick of the host's clock"}
  mlock: {number: 149, class: non-delegable, service: kernel, groups: [memory], support: full, host: [mlock2]}
  munlock: {number: 150, class: non-delegable, service: kernel, groups: [memory], support: full, forward: true, host: [munlock]}
  mlockall: {number: 151, class: non-delegable, service: kernel, groups: [memory], support: partial, host: [mlock2, find_holes], note: "The runtime counts against the limit, and under kvm so does the whole stack. The sandbox's shared memory, with its pipes and small private files, is not locked"}
  munlockall: {number: 152, class: non-delegable, service: kernel, groups: [memory], support: full, host: [munlock, find_holes]}
  vhangup: {number: 153, class: blocked, reason: "Administers the host"}
  modify_ldt: {number: 154, class: blocked, reason: "Serves 16-bit and 32-bit programs and other execution domains"}
  pivot_root: {number: 155, class: blocked, reason: "The policy alone shapes the file tree"}
  _sysctl: {number: 156, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  prctl: {number: 157, class: non-delegable, service: kernel, groups: [basic], support: partial, host: [timer_slack], note: "Thread names, the parent-death signal, timer slack, subreapers and common queries"}
  arch_prctl: {number: 158, class: non-delegable, service: kernel, groups: [basic], support: partial, note: "The FS and GS bases only. GS needs a CPU with FSGSBASE, holds an address of the runtime's while it is 0 to the program, and once set costs its thread a signal for each call"}
  adjtimex: {number: 159, class: blocked, reason: "The clock belongs to the host"}
  setrlimit: {number: 160, class: non-delegable, service: kernel, groups: [basic], support: partial, host: [prlimit64], note: "The caller's own limits only"}
  chroot: {number: 161, class: delegable, service: runtime, groups: [file-system], support: full}
  sync: {number: 162, class: delegable, service: fs, groups: [file-io], support: partial, operations: [fs_sync_mount, fs_next_disk], note: "Flushes the file systems of the writable mounts"}
  acct: {number: 163, class: blocked, reason: "Administers the host"}
  settimeofday: {number: 164, class: blocked, reason: "The clock belongs to the host"}
  mount: {number: 165, class: blocked, reason: "The policy alone shapes the file tree"}
  umount2: {number: 166, class: blocked, reason: "The policy alone shapes the file tree"}
  swapon: {number: 167, class: blocked, reason: "Administers the host"}
  swapoff: {number: 168, class: blocked, reason: "Administers the host"}
  reboot: {number: 169, class: blocked, reason: "Administers the host"}
  sethostname: {number: 170, class: blocked, reason: "The policy sets the host name"}
  setdomainname: {number: 171, class: blocked, reason: "The policy sets the host name"}
  iopl: {number: 172, class: blocked, reason: "Reaches hardware ports"}
  ioperm: {number: 173, class: blocked, reason: "Reaches hardware ports"}
  create_module: {number: 174, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  init_module: {number: 175, class: blocked, reason: "Administers the host"}
  delete_module: {number: 176, class: blocked, reason: "Administers the host"}
  get_kernel_syms: {number: 177, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  query_module: {number: 178, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  quotactl: {number: 179, class: blocked, reason: "Administers the host"}
  nfsservctl: {number: 180, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  getpmsg: {number: 181, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  putpmsg: {number: 182, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  afs_syscall: {number: 183, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  tuxcall: {number: 184, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  security: {number: 185, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  gettid: {number: 186, class: delegable, service: runtime, groups: [basic], support: full}
  readahead: {number: 187, class: delegable, service: runtime, groups: [file-io], support: partial, note: "The advice is checked and not acted on"}
  setxattr: {number: 188, class: delegable, service: fs, groups: [file-system], support: partial, operations: [fs_set_attribute], note: "Only access lists, and names that start with `user.`"}
  lsetxattr: {number: 189, class: delegable, service: fs, groups: [file-system], support: partial, operations: [fs_set_attribute], note: "Only access lists, and names that start with `user.`"}
  fsetxattr: {number: 190, class: delegable, service: fs, groups: [file-system], support: partial, operations: [fs_set_attribute], note: "Only access lists, and names that start with `user.`"}
  getxattr: {number: 191, class: delegable, service: fs, groups: [file-io], support: partial, operations: [fs_get_attribute], note: "Only access lists, and names that start with `user.`"}
  lgetxattr: {number: 192, class: delegable, service: fs, groups: [file-io], support: partial, operations: [fs_get_attribute], note: "Only access lists, and names that start with `user.`"}
  fgetxattr: {number: 193, class: delegable, service: fs, groups: [file-io], support: partial, operations: [fs_get_attribute], note: "Only access lists, and names that start with `user.`"}
  listxattr: {number: 194, class: delegable, service: fs, groups: [file-io], support: partial, operations: [fs_list_attributes], note: "Only access lists, and names that start with `user.`"}
  llistxattr: {number: 195, class: delegable, service: fs, groups: [file-io], support: partial, operations: [fs_list_attributes], note: "Only access lists, and names that start with `user.`"}
  flistxattr: {number: 196, class: delegable, service: fs, groups: [file-io], support: partial, operations: [fs_list_attributes], note: "Only access lists, and names that start with `user.`"}
  removexattr: {number: 197, class: delegable, service: fs, groups: [file-system], support: partial, operations: [fs_remove_attribute], note: "Only access lists, and names that start with `user.`"}
  lremovexattr: {number: 198, class: delegable, service: fs, groups: [file-system], support: partial, operations: [fs_remove_attribute], note: "Only access lists, and names that start with `user.`"}
  fremovexattr: {number: 199, class: delegable, service: fs, groups: [file-system], support: partial, operations: [fs_remove_attribute], note: "Only access lists, and names that start with `user.`"}
  tkill: {number: 200, class: non-delegable, service: kernel, groups: [signal], support: full}
  time: {number: 201, class: delegable, service: runtime, groups: [time], support: full}
  futex: {number: 202, class: non-delegable, service: kernel, groups: [basic, threads], support: partial, note: "Priority-inheriting locks exclude, but lend no priority and find no deadlock between threads. Nothing is requeued to one"}
  sched_setaffinity: {number: 203, class: delegable, service: core, groups: [threads], support: full, operations: [core_set_affinity]}
  sched_getaffinity: {number: 204, class: delegable, service: runtime, groups: [threads], support: partial, note: "Changes from outside the sandbox do not show"}
  set_thread_area: {number: 205, class: blocked, reason: "Serves 16-bit and 32-bit programs and other execution domains"}
  io_setup: {number: 206, class: delegable, service: runtime, groups: [file-io], support: partial, probe: true, note: "The context has no ring that the program could read"}
  io_destroy: {number: 207, class: delegable, service: runtime, groups: [file-io], support: full, probe: true}
  io_getevents: {number: 208, class: delegable, service: runtime, groups: [file-io], support: full, probe: true}
  io_submit: {number: 209, class: delegable, service: fs, groups: [file-io], support: partial, probe: true, host: [pwrite64], operations: [fs_write, fs_sync], note: "Each request is complete when the call returns, also under O_DIRECT. No IOCB_CMD_POLL, RWF_APPEND, or RWF_NOWAIT on a file"}
  io_cancel: {number: 210, class: delegable, service: runtime, groups: [file-io], support: partial, probe: true, note: "No request is ever left to cancel"}
  get_thread_area: {number: 211, class: blocked, reason: "Serves 16-bit and 32-bit programs and other execution domains"}
  lookup_dcookie: {number: 212, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  epoll_create: {number: 213, class: delegable, service: runtime, groups: [io-event], support: full}
  epoll_ctl_old: {number: 214, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  epoll_wait_old: {number: 215, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  remap_file_pages: {number: 216, class: blocked, reason: "Controls the host's physical memory"}
  getdents64: {number: 217, class: delegable, service: fs, groups: [file-io], support: full, operations: [fs_list]}
  set_tid_address: {number: 218, class: delegable, service: runtime, groups: [basic, threads], support: partial, note: "The word is cleared when its thread calls `exit`, and not when the whole process ends"}
  restart_syscall: {number: 219, class: delegable, service: runtime, groups: [basic], support: full}
  semtimedop: {number: 220, class: delegable, service: runtime, groups: [ipc], support: full}
  fadvise64: {number: 221, class: delegable, service: runtime, groups: [file-io], support: partial, note: "The advice is checked and not acted on"}
  timer_create: {number: 222, class: delegable, service: runtime, groups: [time], support: partial, host: [rt_sigqueueinfo], note: "Not on a thread's CPU time"}
  timer_settime: {number: 223, class: delegable, service: runtime, groups: [time], support: full}
  timer_gettime: {number: 224, class: delegable, service: runtime, groups: [time], support: full}
  timer_getoverrun: {number: 225, class: delegable, service: runtime, groups: [time], support: full}
  timer_delete: {number: 226, class: delegable, service: runtime, groups: [time], support: full}
  clock_settime: {number: 227, class: blocked, reason: "The clock belongs to the host"}
  clock_gettime: {number: 228, class: non-delegable, service: kernel, groups: [basic, time], support: full}
  clock_getres: {number: 229, class: delegable, service: runtime, groups: [time], support: full}
  clock_nanosleep: {number: 230, class: delegable, service: runtime, groups: [time], support: partial, note: "No CPU-time clocks"}
  exit_group: {number: 231, class: non-delegable, service: kernel, groups: [basic], support: full}
  epoll_wait: {number: 232, class: delegable, service: runtime, groups: [io-event], support: full}
  epoll_ctl: {number: 233, class: delegable, service: runtime, groups: [io-event], support: full}
  tgkill: {number: 234, class: non-delegable, service: kernel, groups: [basic, signal], support: full}
  utimes: {number: 235, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_set_times]}
  vserver: {number: 236, class: blocked, probe: true, reason: "Obsolete or never implemented in Linux"}
  mbind: {number: 237, class: non-delegable, service: kernel, groups: [memory], support: none, probe: true, reason: "NUMA placement is the host's business, and libraries do without"}
  set_mempolicy: {number: 238, class: non-delegable, service: kernel, groups: [memory], support: none, probe: true, reason: "NUMA placement is the host's business, and libraries do without"}
  get_mempolicy: {number: 239, class: non-delegable, service: kernel, groups: [memory], support: none, probe: true, reason: "NUMA placement is the host's business, and libraries do without"}
  mq_open: {number: 240, class: delegable, service: runtime, groups: [ipc], support: partial, note: "At most 256 queues"}
  mq_unlink: {number: 241, class: delegable, service: runtime, groups: [ipc], support: full}
  mq_timedsend: {number: 242, class: delegable, service: runtime, groups: [ipc], support: full}
  mq_timedreceive: {number: 243, class: delegable, service: runtime, groups: [ipc], support: full}
  mq_notify: {number: 244, class: delegable, service: runtime, groups: [ipc], support: full, host: [rt_sigqueueinfo]}
  mq_getsetattr: {number: 245, class: delegable, service: runtime, groups: [ipc], support: full}
  kexec_load: {number: 246, class: blocked, reason: "Administers the host"}
  waitid: {number: 247, class: non-delegable, service: kernel, groups: [process], support: full, host: [waitid]}
  add_key: {number: 248, class: blocked, reason: "Keyrings are shared with the host"}
  request_key: {number: 249, class: blocked, reason: "Keyrings are shared with the host"}
  keyctl: {number: 250, class: blocked, reason: "Keyrings are shared with the host"}
  ioprio_set: {number: 251, class: delegable, service: runtime, groups: [threads], support: partial, note: "The priority is remembered and inherited, and does not reach the host's disks. No hints for devices"}
  ioprio_get: {number: 252, class: delegable, service: runtime, groups: [threads], support: partial, note: "The priority is remembered and inherited, and does not reach the host's disks"}
  inotify_init: {number: 253, class: delegable, service: fs, groups: [io-event], support: partial, operations: [fs_create_watcher, fs_read_events], note: "At most 32 instances in a sandbox"}
  inotify_add_watch: {number: 254, class: delegable, service: fs, groups: [io-event], support: partial, operations: [fs_add_watch, fs_add_private_watch, fs_tell_event], note: "Not in /proc"}
  inotify_rm_watch: {number: 255, class: delegable, service: fs, groups: [io-event], support: full, operations: [fs_remove_watch]}
  migrate_pages: {number: 256, class: blocked, reason: "Controls the host's physical memory"}
  openat: {number: 257, class: delegable, service: fs, groups: [file-io], support: partial, note: "Device nodes in mounts, and FIFOs that the host made, do not open"}
  mkdirat: {number: 258, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_make_directory]}
  mknodat: {number: 259, class: delegable, service: fs, groups: [file-system], support: partial, operations: [fs_make_node, fs_bind_socket], note: "No devices. Binding a Unix socket to a path needs one of these calls to be allowed"}
  fchownat: {number: 260, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_change_owner]}
  futimesat: {number: 261, class: delegable, service: fs, groups: [file-system], support: full, host: [utimensat], operations: [fs_set_times]}
  newfstatat: {number: 262, class: delegable, service: fs, groups: [file-io], support: full, operations: [core_stat_stream]}
  unlinkat: {number: 263, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_remove]}
  renameat: {number: 264, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_rename]}
  linkat: {number: 265, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_link]}
  symlinkat: {number: 266, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_symlink]}
  readlinkat: {number: 267, class: delegable, service: fs, groups: [file-io], support: full}
  fchmodat: {number: 268, class: delegable, service: fs, groups: [file-system], support: partial, operations: [fs_change_mode], note: "Files on host mounts cannot be made set-user-ID or set-group-ID"}
  faccessat: {number: 269, class: delegable, service: fs, groups: [file-io], support: full}
  pselect6: {number: 270, class: delegable, service: runtime, groups: [io-event], support: full}
  ppoll: {number: 271, class: delegable, service: runtime, groups: [io-event], support: full}
  unshare: {number: 272, class: blocked, reason: "Namespaces open privileged kernel code to the caller"}
  set_robust_list: {number: 273, class: non-delegable, service: kernel, groups: [basic, threads], support: full, host: [set_robust_list]}
  get_robust_list: {number: 274, class: delegable, service: runtime, groups: [threads], support: partial, note: "The caller's own list only"}
  splice: {number: 275, class: delegable, service: fs, groups: [file-io], support: partial, through: write, probe: true, note: "The bytes are copied. A datagram socket or a switched one must have no other reader"}
  tee: {number: 276, class: delegable, service: fs, groups: [file-io], support: partial, note: "The bytes are copied"}
  sync_file_range: {number: 277, class: delegable, service: fs, groups: [file-io], support: partial, operations: [fs_sync], note: "Waiting flushes the whole file"}
  vmsplice: {number: 278, class: delegable, service: fs, groups: [file-io], support: partial, note: "The bytes are copied"}
  move_pages: {number: 279, class: blocked, reason: "Controls the host's physical memory"}
  utimensat: {number: 280, class: delegable, service: fs, groups: [file-system], support: full, host: [utimensat], operations: [fs_set_times]}
  epoll_pwait: {number: 281, class: delegable, service: runtime, groups: [io-event], support: full}
  signalfd: {number: 282, class: delegable, service: runtime, groups: [io-event, signal], support: partial, host: [rt_sigtimedwait, rt_sigpending], note: "Signals that the kernel raises by itself, other than SIGCHLD, do not wake a waiter"}
  timerfd_create: {number: 283, class: delegable, service: runtime, groups: [io-event, time], support: full}
  eventfd: {number: 284, class: delegable, service: runtime, groups: [io-event], support: full}
  fallocate: {number: 285, class: delegable, service: fs, groups: [file-io], support: full, operations: [fs_allocate]}
  timerfd_settime: {number: 286, class: delegable, service: runtime, groups: [io-event, time], support: partial, note: "Setting the host's clock neither cancels a timer nor makes it expire early"}
  timerfd_gettime: {number: 287, class: delegable, service: runtime, groups: [io-event, time], support: full}
  accept4: {number: 288, class: delegable, service: net, groups: [network-io], support: full}
  signalfd4: {number: 289, class: delegable, service: runtime, groups: [io-event, signal], support: partial, host: [rt_sigtimedwait, rt_sigpending], note: "Signals that the kernel raises by itself, other than SIGCHLD, do not wake a waiter"}
  eventfd2: {number: 290, class: delegable, service: runtime, groups: [io-event], support: full}
  epoll_create1: {number: 291, class: delegable, service: runtime, groups: [io-event], support: full}
  dup3: {number: 292, class: delegable, service: runtime, groups: [file-io], support: full}
  pipe2: {number: 293, class: delegable, service: runtime, groups: [ipc], support: partial, note: "No packet mode"}
  inotify_init1: {number: 294, class: delegable, service: fs, groups: [io-event], support: partial, operations: [fs_create_watcher, fs_read_events], note: "At most 32 instances in a sandbox"}
  preadv: {number: 295, class: delegable, service: fs, groups: [file-io], support: full}
  pwritev: {number: 296, class: delegable, service: fs, groups: [file-io], support: full, host: [pwrite64], operations: [fs_write]}
  rt_tgsigqueueinfo: {number: 297, class: non-delegable, service: kernel, groups: [signal], support: full}
  perf_event_open: {number: 298, class: blocked, reason: "Observes or programs the host kernel"}
  recvmmsg: {number: 299, class: delegable, service: net, groups: [network-io], support: partial, note: "Urgent data on the loopback only; the common control messages"}
  fanotify_init: {number: 300, class: blocked, reason: "Administers the host"}
  fanotify_mark: {number: 301, class: blocked, reason: "Administers the host"}
  prlimit64: {number: 302, class: non-delegable, service: kernel, groups: [basic], support: partial, host: [prlimit64], note: "Of another process's limits, only those on descriptors and core dumps can be set"}
  name_to_handle_at: {number: 303, class: blocked, probe: true, reason: "File handles bypass path checks"}
  open_by_handle_at: {number: 304, class: blocked, probe: true, reason: "File handles bypass path checks"}
  clock_adjtime: {number: 305, class: blocked, reason: "The clock belongs to the host"}
  syncfs: {number: 306, class: delegable, service: fs, groups: [file-io], support: full, operations: [fs_sync_mount]}
  sendmmsg: {number: 307, class: delegable, service: net, groups: [network-io], support: partial, operations: [fs_offer_socket], note: "Urgent data on the loopback only; the common control messages. MSG_MORE holds nothing back on a stream, and is refused for UDP"}
  setns: {number: 308, class: blocked, reason: "Namespaces open privileged kernel code to the caller"}
  getcpu: {number: 309, class: delegable, service: runtime, groups: [threads], support: full}
  process_vm_readv: {number: 310, class: delegable, service: runtime, groups: [debug], support: partial, note: "Not of a process that SIGSTOP has stopped"}
  process_vm_writev: {number: 311, class: delegable, service: runtime, groups: [debug], support: partial, note: "Not to a process that SIGSTOP has stopped"}
  kcmp: {number: 312, class: delegable, service: runtime, groups: [process], support: partial, note: "KCMP_FILE, KCMP_FILES, KCMP_FS and KCMP_SIGHAND"}
  finit_module: {number: 313, class: blocked, reason: "Administers the host"}
  sched_setattr: {number: 314, class: delegable, service: core, groups: [threads], support: partial, operations: [core_set_scheduling], note: "No real-time or deadline policy"}
  sched_getattr: {number: 315, class: delegable, service: runtime, groups: [threads], support: partial, note: "Changes from outside the sandbox do not show"}
  renameat2: {number: 316, class: delegable, service: fs, groups: [file-system], support: full, operations: [fs_rename]}
  seccomp: {number: 317, class: blocked, probe: true, reason: "It would confine the runtime's host calls, not the program's"}
  getrandom: {number: 318, class: delegable, service: runtime, groups: [basic], support: full}
  memfd_create: {number: 319, class: delegable, service: fs, groups: [file-io, memory], support: partial, probe: true, operations: [fs_create_memory_file], note: "Needs a writable mount in the policy; no huge pages"}
  kexec_file_load: {number: 320, class: blocked, reason: "Administers the host"}
  bpf: {number: 321, class: blocked, reason: "Observes or programs the host kernel"}
  execveat: {number: 322, class: non-delegable, service: kernel, groups: [process], support: full, host: [execveat]}
  userfaultfd: {number: 323, class: blocked, probe: true, reason: "Lets the caller pause the kernel in the middle of a call"}
  membarrier: {number: 324, class: delegable, service: runtime, groups: [memory], support: partial, probe: true, note: "MEMBARRIER_CMD_PRIVATE_EXPEDITED only. On a CPU with INVLPGB the query offers nothing, except under kvm"}
  mlock2: {number: 325, class: non-delegable, service: kernel, groups: [memory], support: full, forward: true, host: [mlock2]}
  copy_file_range: {number: 326, class: delegable, service: fs, groups: [file-io], support: partial, through: write, probe: true, note: "The bytes are copied"}
  preadv2: {number: 327, class: delegable, service: fs, groups: [file-io], support: partial, note: "No RWF_NOWAIT or RWF_APPEND"}
  pwritev2: {number: 328, class: delegable, service: fs, groups: [file-io], support: partial, host: [pwrite64], operations: [fs_write], note: "No RWF_NOWAIT or RWF_APPEND. RWF_SYNC needs fsync to be allowed"}
  pkey_mprotect: {number: 329, class: non-delegable, service: kernel, groups: [memory], support: none, probe: true, reason: "The runtime could not reach buffers behind a protection key"}
  pkey_alloc: {number: 330, class: non-delegable, service: kernel, groups: [memory], support: none, probe: true, reason: "The runtime could not reach buffers behind a protection key"}
  pkey_free: {number: 331, class: non-delegable, service: kernel, groups: [memory], support: none, probe: true, reason: "The runtime could not reach buffers behind a protection key"}
  statx: {number: 332, class: delegable, service: fs, groups: [file-io], support: full, operations: [core_stat_stream]}
  io_pgetevents: {number: 333, class: delegable, service: runtime, groups: [file-io], support: full, probe: true}
  rseq: {number: 334, class: non-delegable, service: kernel, groups: [basic, threads], support: none, probe: true, reason: "The kernel would restart a sequence inside the runtime, and the C library does without"}
  uretprobe: {number: 335, class: blocked, reason: "Observes or programs the host kernel"}
  uprobe: {number: 336, class: blocked, reason: "Observes or programs the host kernel"}
  pidfd_send_signal: {number: 424, class: non-delegable, service: kernel, groups: [process], support: partial, probe: true, host: [rt_sigqueueinfo], note: "No flags"}
  io_uring_setup: {number: 425, class: blocked, probe: true, reason: "Its operations bypass seccomp"}
  io_uring_enter: {number: 426, class: blocked, probe: true, reason: "Its operations bypass seccomp"}
  io_uring_register: {number: 427, class: blocked, probe: true, reason: "Its operations bypass seccomp"}
  open_tree: {number: 428, class: blocked, reason: "The policy alone shapes the file tree"}
  move_mount: {number: 429, class: blocked, reason: "The policy alone shapes the file tree"}
  fsopen: {number: 430, class: blocked, reason: "The policy alone shapes the file tree"}
  fsconfig: {number: 431, class: blocked, reason: "The policy alone shapes the file tree"}
  fsmount: {number: 432, class: blocked, reason: "The policy alone shapes the file tree"}
  fspick: {number: 433, class: blocked, reason: "The policy alone shapes the file tree"}
  pidfd_open: {number: 434, class: delegable, service: runtime, groups: [process], support: partial, probe: true, note: "Processes only, not threads"}
  clone3: {number: 435, class: non-delegable, service: kernel, groups: [threads, process], support: partial, through: clone, probe: true, note: "As clone; no chosen IDs or cgroups"}
  close_range: {number: 436, class: delegable, service: runtime, groups: [file-io], support: full}
  openat2: {number: 437, class: delegable, service: fs, groups: [file-io], support: partial, through: openat, probe: true, note: "RESOLVE_CACHED always gives EAGAIN"}
  pidfd_getfd: {number: 438, class: blocked, reason: "Reaches into another process"}
  faccessat2: {number: 439, class: delegable, service: fs, groups: [file-io], support: full}
  process_madvise: {number: 440, class: blocked, reason: "Reaches into another process"}
  epoll_pwait2: {number: 441, class: delegable, service: runtime, groups: [io-event], support: full}
  mount_setattr: {number: 442, class: blocked, reason: "The policy alone shapes the file tree"}
  quotactl_fd: {number: 443, class: blocked, reason: "Administers the host"}
  landlock_create_ruleset: {number: 444, class: blocked, probe: true, reason: "It would confine the runtime's host calls, not the program's"}
  landlock_add_rule: {number: 445, class: blocked, probe: true, reason: "It would confine the runtime's host calls, not the program's"}
  landlock_restrict_self: {number: 446, class: blocked, probe: true, reason: "It would confine the runtime's host calls, not the program's"}
  memfd_secret: {number: 447, class: blocked, reason: "Controls the host's physical memory"}
  process_mrelease: {number: 448, class: blocked, reason: "Reaches into another process"}
  futex_waitv: {number: 449, class: delegable, service: runtime, groups: [threads], support: partial, probe: true, note: "Woken only by futex calls inside the sandbox, and also by a shared word at the same place in another page. At most 1,024 waiters"}
  set_mempolicy_home_node: {number: 450, class: blocked, reason: "Controls the host's physical memory"}
  cachestat: {number: 451, class: delegable, service: fs, groups: [file-io], support: none, probe: true, reason: "It would show which of the host's files are cached"}
  fchmodat2: {number: 452, class: delegable, service: fs, groups: [file-system], support: partial, operations: [fs_change_mode], note: "Files on host mounts cannot be made set-user-ID or set-group-ID"}
  map_shadow_stack: {number: 453, class: non-delegable, service: kernel, groups: [memory], support: none, probe: true, reason: "The runtime returns by jumping, which a shadow stack forbids"}
  futex_wake: {number: 454, class: non-delegable, service: kernel, groups: [threads], support: partial, probe: true, note: "32-bit words without NUMA placement"}
  futex_wait: {number: 455, class: non-delegable, service: kernel, groups: [threads], support: partial, probe: true, note: "32-bit words without NUMA placement"}
  futex_requeue: {number: 456, class: non-delegable, service: kernel, groups: [threads], support: partial, probe: true, note: "32-bit words without NUMA placement"}
  statmount: {number: 457, class: blocked, probe: true, reason: "Describes the host's mounts and namespaces"}
  listmount: {number: 458, class: blocked, probe: true, reason: "Describes the host's mounts and namespaces"}
  lsm_get_self_attr: {number: 459, class: blocked, probe: true, reason: "It would confine the runtime's host calls, not the program's"}
  lsm_set_self_attr: {number: 460, class: blocked, probe: true, reason: "It would confine the runtime's host calls, not the program's"}
  lsm_list_modules: {number: 461, class: blocked, probe: true, reason: "It would confine the runtime's host calls, not the program's"}
  mseal: {number: 462, class: non-delegable, service: kernel, groups: [memory], support: none, probe: true, reason: "The runtime has to change mappings in order to patch them"}
  setxattrat: {number: 463, class: delegable, service: fs, groups: [file-system], support: partial, probe: true, operations: [fs_set_attribute], note: "Only access lists, and names that start with `user.`"}
  getxattrat: {number: 464, class: delegable, service: fs, groups: [file-io], support: partial, probe: true, operations: [fs_get_attribute], note: "Only access lists, and names that start with `user.`"}
  listxattrat: {number: 465, class: delegable, service: fs, groups: [file-io], support: partial, probe: true, operations: [fs_list_attributes], note: "Only access lists, and names that start with `user.`"}
  removexattrat: {number: 466, class: delegable, service: fs, groups: [file-system], support: partial, probe: true, operations: [fs_remove_attribute], note: "Only access lists, and names that start with `user.`"}
  open_tree_attr: {number: 467, class: blocked, reason: "The policy alone shapes the file tree"}
  file_getattr: {number: 468, class: delegable, service: fs, groups: [file-io], support: none, probe: true, reason: "File system flags belong to the host"}
  file_setattr: {number: 469, class: delegable, service: fs, groups: [file-system], support: none, probe: true, reason: "File system flags belong to the host"}
  listns: {number: 470, class: blocked, probe: true, reason: "Describes the host's mounts and namespaces"}
  rseq_slice_yield: {number: 471, class: non-delegable, service: kernel, groups: [threads], support: none, probe: true, reason: "rseq is not served"}

# How `run --trace` prints each call.
trace:
  # Each is a function `shape_NAME` in runtime/trace/. Those that start with `out_` are filled in by the call.
  shapes:
    int: A signed 32-bit number
    long: A signed 64-bit number
    size: An unsigned 64-bit number
    hex: 64 bits
    bits: 32 bits
    pointer: An address
    directory: A descriptor or AT_FDCWD
    mode: A file's type and permissions
    new_mode: The same, if the flags before it create a file
    signal: A signal's number
    clone_flags: The flags and the signal of a clone
    path: Text that ends with NUL
    out_path: Text whose length is the result
    data: Bytes, whose size follows
    out_data: Bytes, whose size is the result
    words: A list of texts
    variables: A list of texts, which is only counted
    out_status: struct stat
    out_statx: struct statx
    time: struct timespec
    out_time: struct timespec
    out_pair: Two descriptors
    out_wait_status: How a child ended
    signals: A set of signals
    out_signals: A set of signals
    action: struct sigaction
    open_how: struct open_how
    clone_arguments: struct clone_args
    address: A socket's address, whose size follows
    out_address: A socket's address, and then a pointer to its size
    segments: A list of struct iovec, whose length follows
    out_segments: A list of struct iovec, whose length follows
    message: struct msghdr
    out_message: struct msghdr
    polled: A list of struct pollfd, whose length follows
    event: struct epoll_event
    out_events: A list of struct epoll_event, whose length is the result

  headers: [fcntl.h, linux/futex.h, linux/openat2.h, netinet/in.h, poll.h, sched.h, signal.h, sys/epoll.h, sys/file.h,
    sys/inotify.h, sys/ioctl.h, sys/mman.h, sys/prctl.h, sys/resource.h, sys/socket.h, sys/wait.h, time.h, unistd.h]

  # Further shapes: one of `choices`, any of `flags`, or a choice under `mask` and then flags. NAME=VALUE is for a constant
  # that those headers may lack. A flag of several bits comes before its parts.
  constants:
    open:
      mask: 3
      choices: O_RDONLY O_WRONLY O_RDWR O_ACCMODE
      flags: O_CREAT O_EXCL O_NOCTTY O_TRUNC O_APPEND O_NONBLOCK O_SYNC O_DSYNC O_DIRECT O_LARGEFILE=0100000 O_NOFOLLOW
        O_NOATIME O_CLOEXEC O_PATH O_TMPFILE O_DIRECTORY O_ASYNC
    descriptor: {flags: O_NONBLOCK O_CLOEXEC O_DIRECT}
    resolve: {flags: RESOLVE_NO_XDEV RESOLVE_NO_MAGICLINKS RESOLVE_NO_SYMLINKS RESOLVE_BENEATH RESOLVE_IN_ROOT}
    at: {flags: AT_SYMLINK_NOFOLLOW AT_REMOVEDIR AT_SYMLINK_FOLLOW AT_NO_AUTOMOUNT AT_EMPTY_PATH}
    access_at: {flags: AT_SYMLINK_NOFOLLOW AT_EACCESS AT_EMPTY_PATH}
    access: {flags: F_OK R_OK W_OK X_OK}
    rename: {flags: RENAME_NOREPLACE=1 RENAME_EXCHANGE=2 RENAME_WHITEOUT=4}
    whence: {choices: SEEK_SET SEEK_CUR SEEK_END SEEK_DATA SEEK_HOLE}
    file_type: {choices: S_IFREG S_IFDIR S_IFLNK S_IFIFO S_IFSOCK S_IFCHR S_IFBLK}
    fcntl:
      choices: F_DUPFD F_GETFD F_SETFD F_GETFL F_SETFL F_GETLK F_SETLK F_SETLKW F_SETOWN F_GETOWN F_SETSIG F_GETSIG
        F_SETOWN_EX F_GETOWN_EX F_OFD_GETLK F_OFD_SETLK F_OFD_SETLKW F_SETLEASE F_GETLEASE F_NOTIFY F_DUPFD_CLOEXEC
        F_SETPIPE_SZ F_GETPIPE_SZ F_ADD_SEALS F_GET_SEALS
    ioctl:
      choices: TCGETS TCSETS TCSETSW TCSETSF TCSBRK TCXONC TCFLSH TIOCSCTTY TIOCNOTTY TIOCGPGRP TIOCSPGRP TIOCGSID TIOCOUTQ
        TIOCSTI TIOCGWINSZ TIOCSWINSZ TIOCGPTN TIOCSPTLCK TIOCGPTPEER FIONREAD FIONBIO FIOCLEX FIONCLEX FIOASYNC
        FICLONE=0x40049409 SIOCGIFCONF SIOCGIFFLAGS SIOCGIFINDEX SIOCGIFNAME
    flock: {flags: LOCK_SH LOCK_EX LOCK_UN LOCK_NB}
    allocation: {flags: FALLOC_FL_KEEP_SIZE FALLOC_FL_PUNCH_HOLE FALLOC_FL_ZERO_RANGE}
    watch:
      flags: IN_ACCESS IN_MODIFY IN_ATTRIB IN_CLOSE_WRITE IN_CLOSE_NOWRITE IN_OPEN IN_MOVED_FROM IN_MOVED_TO IN_CREATE
        IN_DELETE IN_DELETE_SELF IN_MOVE_SELF IN_ONLYDIR IN_DONT_FOLLOW IN_EXCL_UNLINK IN_MASK_ADD IN_ONESHOT
    protection: {flags: PROT_NONE PROT_READ PROT_WRITE PROT_EXEC PROT_GROWSDOWN}
    map:
      mask: 15
      choices: MAP_SHARED MAP_PRIVATE MAP_SHARED_VALIDATE
      flags: MAP_FIXED MAP_ANONYMOUS MAP_32BIT MAP_GROWSDOWN MAP_DENYWRITE MAP_LOCKED MAP_NORESERVE MAP_POPULATE MAP_STACK
        MAP_HUGETLB MAP_FIXED_NOREPLACE
    remap: {flags: MREMAP_MAYMOVE MREMAP_FIXED MREMAP_DONTUNMAP=4}
    msync: {flags: MS_ASYNC MS_INVALIDATE MS_SYNC}
    advice:
      choices: MADV_NORMAL MADV_RANDOM MADV_SEQUENTIAL MADV_WILLNEED MADV_DONTNEED MADV_FREE MADV_REMOVE MADV_DONTFORK
        MADV_DOFORK MADV_HUGEPAGE MADV_NOHUGEPAGE MADV_DONTDUMP MADV_DODUMP MADV_WIPEONFORK MADV_KEEPONFORK
    futex:
      mask: 127
      choices: FUTEX_WAIT FUTEX_WAKE FUTEX_REQUEUE FUTEX_CMP_REQUEUE FUTEX_WAKE_OP FUTEX_LOCK_PI FUTEX_UNLOCK_PI
        FUTEX_WAIT_BITSET FUTEX_WAKE_BITSET
      flags: FUTEX_PRIVATE_FLAG FUTEX_CLOCK_REALTIME
    clone:
      flags: CLONE_VM CLONE_FS CLONE_FILES CLONE_SIGHAND CLONE_PIDFD=0x1000 CLONE_PTRACE CLONE_VFORK CLONE_PARENT CLONE_THREAD
        CLONE_NEWNS CLONE_SYSVSEM CLONE_SETTLS CLONE_PARENT_SETTID CLONE_CHILD_CLEARTID CLONE_UNTRACED CLONE_CHILD_SETTID
        CLONE_NEWCGROUP CLONE_NEWUTS CLONE_NEWIPC CLONE_NEWUSER CLONE_NEWPID CLONE_NEWNET CLONE_IO
    wait: {flags: WNOHANG WSTOPPED WEXITED WCONTINUED WNOWAIT __WALL __WCLONE}
    id_type: {choices: P_ALL P_PID P_PGID P_PIDFD=3}
    signal:
      choices: SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM
        SIGTERM SIGSTKFLT SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGWINCH
        SIGIO SIGPWR SIGSYS
    action:
      flags: SA_NOCLDSTOP SA_NOCLDWAIT SA_SIGINFO SA_RESTORER=0x4000000 SA_ONSTACK SA_RESTART SA_NODEFER SA_RESETHAND
    masking: {choices: SIG_BLOCK SIG_UNBLOCK SIG_SETMASK}
    clock:
      choices: CLOCK_REALTIME CLOCK_MONOTONIC CLOCK_PROCESS_CPUTIME_ID CLOCK_THREAD_CPUTIME_ID CLOCK_MONOTONIC_RAW
        CLOCK_REALTIME_COARSE CLOCK_MONOTONIC_COARSE CLOCK_BOOTTIME CLOCK_TAI
    timer: {flags: TIMER_ABSTIME}
    resource:
      choices: RLIMIT_CPU RLIMIT_FSIZE RLIMIT_DATA RLIMIT_STACK RLIMIT_CORE RLIMIT_RSS RLIMIT_NPROC RLIMIT_NOFILE
        RLIMIT_MEMLOCK RLIMIT_AS RLIMIT_LOCKS RLIMIT_SIGPENDING RLIMIT_MSGQUEUE RLIMIT_NICE RLIMIT_RTPRIO RLIMIT_RTTIME
    prctl:
      choices: PR_SET_PDEATHSIG PR_GET_PDEATHSIG PR_GET_DUMPABLE PR_SET_DUMPABLE PR_GET_KEEPCAPS PR_SET_KEEPCAPS PR_SET_NAME
        PR_GET_NAME PR_GET_SECCOMP PR_SET_SECCOMP PR_CAPBSET_READ PR_SET_CHILD_SUBREAPER PR_SET_NO_NEW_PRIVS
        PR_GET_NO_NEW_PRIVS PR_SET_THP_DISABLE PR_CAP_AMBIENT
    arch: {choices: ARCH_SET_GS=0x1001 ARCH_SET_FS=0x1002 ARCH_GET_FS=0x1003 ARCH_GET_GS=0x1004}
    random: {flags: GRND_NONBLOCK=1 GRND_RANDOM=2 GRND_INSECURE=4}
    family: {choices: AF_UNSPEC AF_UNIX AF_INET AF_INET6 AF_NETLINK AF_PACKET AF_ALG AF_VSOCK}
    socket: {mask: 15, choices: SOCK_STREAM SOCK_DGRAM SOCK_RAW SOCK_SEQPACKET, flags: SOCK_CLOEXEC SOCK_NONBLOCK}
    accept: {flags: SOCK_CLOEXEC SOCK_NONBLOCK}
    level: {choices: SOL_IP SOL_SOCKET SOL_TCP=6 SOL_UDP=17 SOL_IPV6}
    shutdown: {choices: SHUT_RD SHUT_WR SHUT_RDWR}
    sending:
      flags: MSG_OOB MSG_PEEK MSG_DONTROUTE MSG_TRUNC MSG_DONTWAIT MSG_EOR MSG_WAITALL MSG_ERRQUEUE MSG_NOSIGNAL MSG_MORE
        MSG_FASTOPEN MSG_CMSG_CLOEXEC
    poll: {flags: POLLIN POLLPRI POLLOUT POLLERR POLLHUP POLLNVAL POLLRDNORM POLLWRNORM POLLRDHUP}
    epoll: {flags: EPOLLIN EPOLLPRI EPOLLOUT EPOLLERR EPOLLHUP EPOLLRDHUP EPOLLEXCLUSIVE EPOLLONESHOT EPOLLET}
    epoll_change: {choices: EPOLL_CTL_ADD EPOLL_CTL_DEL EPOLL_CTL_MOD}

  # The arguments, and after -> the result if it is no `long`. Every served call has one. Others get six of `hex`.
  signatures:
    accept: int out_address pointer
    accept4: int out_address pointer accept
    access: path access
    alarm: int
    arch_prctl: arch hex
    bind: int address int
    brk: pointer -> hex
    capget: pointer pointer
    capset: pointer pointer
    chdir: path
    chmod: path mode
    chown: path int int
    chroot: path
    clock_getres: clock out_time
    clock_gettime: clock out_time
    clock_nanosleep: clock timer time pointer
    clone: clone_flags pointer pointer pointer pointer
    clone3: clone_arguments size
    close: int
    close_range: int int bits
    connect: int address int
    copy_file_range: int pointer int pointer size bits
    creat: path mode
    dup: int
    dup2: int int
    dup3: int int descriptor
    epoll_create: int
    epoll_create1: descriptor
    epoll_ctl: int epoll_change int event
    epoll_pwait: int out_events int int signals size
    epoll_pwait2: int out_events int time signals size
    epoll_wait: int out_events int int
    eventfd: int
    eventfd2: int descriptor
    execve: path words variables
    execveat: directory path words variables at
    exit: int
    exit_group: int
    faccessat: directory path access
    faccessat2: directory path access access_at
    fadvise64: int long long int
    fallocate: int allocation long long
    fchdir: int
    fchmod: int mode
    fchmodat: directory path mode
    fchmodat2: directory path mode at
    fchown: int int int
    fchownat: directory path int int at
    fcntl: int fcntl hex
    fdatasync: int
    fgetxattr: int path out_data size
    flistxattr: int pointer size
    flock: int flock
    fork: ""
    fremovexattr: int path
    fsetxattr: int path data size bits
    fstat: int out_status
    fstatfs: int pointer
    fsync: int
    ftruncate: int long
    futex: pointer futex int
    futex_requeue: pointer bits int int
    futex_wait: pointer hex hex bits time clock
    futex_waitv: pointer int bits time int
    futex_wake: pointer hex int bits
    futimesat: directory path pointer
    get_robust_list: int pointer pointer
    getcpu: pointer pointer
    getcwd: out_path size
    getdents: int pointer size
    getdents64: int pointer size
    getegid: ""
    geteuid: ""
    getgid: ""
    getgroups: int pointer
    getitimer: int pointer
    getpeername: int out_address pointer
    getpgid: int
    getpgrp: ""
    getpid: ""
    getppid: ""
    getpriority: int int
    getrandom: pointer size random
    getresgid: pointer pointer pointer
    getresuid: pointer pointer pointer
    getrlimit: resource pointer
    getrusage: int pointer
    getsid: int
    getsockname: int out_address pointer
    getsockopt: int level int pointer pointer
    gettid: ""
    gettimeofday: pointer pointer
    getuid: ""
    getxattr: path path out_data size
    getxattrat: directory path at path pointer size
    inotify_add_watch: int path watch
    inotify_init: ""
    inotify_init1: descriptor
    inotify_rm_watch: int int
    io_cancel: pointer pointer pointer
    io_destroy: pointer
    io_getevents: pointer long long pointer time
    io_pgetevents: pointer long long pointer time pointer
    io_setup: int pointer
    io_submit: pointer long pointer
    ioctl: int ioctl hex
    ioprio_get: int int
    ioprio_set: int int bits
    kcmp: int int int int int
    kill: int signal
    lchown: path int int
    lgetxattr: path path out_data size
    link: path path
    linkat: directory path directory path at
    listen: int int
    listxattr: path pointer size
    listxattrat: directory path at pointer size
    llistxattr: path pointer size
    lremovexattr: path path
    lseek: int long whence
    lsetxattr: path path data size bits
    lstat: path out_status
    madvise: pointer size advice
    membarrier: int bits int
    memfd_create: path bits
    mincore: pointer size pointer
    mkdir: path mode
    mkdirat: directory path mode
    mknod: path mode bits
    mknodat: directory path mode bits
    mlock: pointer size
    mlock2: pointer size bits
    mlockall: bits
    mmap: pointer size protection map int hex -> hex
    mount: path path path hex pointer
    mprotect: pointer size protection
    mq_getsetattr: int pointer pointer
    mq_notify: int pointer
    mq_open: path open new_mode pointer
    mq_timedreceive: int out_data size pointer time
    mq_timedsend: int data size int time
    mq_unlink: path
    mremap: pointer size size remap -> hex
    msgctl: int int pointer
    msgget: bits bits
    msgrcv: int pointer size long bits
    msgsnd: int pointer size bits
    msync: pointer size msync
    munlock: pointer size
    munlockall: ""
    munmap: pointer size
    nanosleep: time pointer
    newfstatat: directory path out_status at
    open: path open new_mode
    openat: directory path open new_mode
    openat2: directory path open_how size
    pause: ""
    personality: bits
    pidfd_open: int bits
    pidfd_send_signal: int signal pointer bits
    pipe: out_pair
    pipe2: out_pair descriptor
    pivot_root: path path
    poll: polled size int
    ppoll: polled size time signals size
    prctl: prctl hex hex hex hex
    pread64: int out_data size long
    preadv: int out_segments int long
    preadv2: int out_segments int long long bits
    prlimit64: int resource pointer pointer
    pselect6: int pointer pointer pointer pointer
    process_vm_readv: int pointer size pointer size bits
    process_vm_writev: int pointer size pointer size bits
    ptrace: int int pointer pointer
    pwrite64: int data size long
    pwritev: int segments int long
    pwritev2: int segments int long long bits
    read: int out_data size
    readahead: int long size
    readlink: path out_path size
    readlinkat: directory path out_path size
    readv: int out_segments int
    recvfrom: int out_data size sending out_address pointer
    recvmmsg: int pointer int sending time
    recvmsg: int out_message sending
    removexattr: path path
    removexattrat: directory path at path
    rename: path path
    renameat: directory path directory path
    renameat2: directory path directory path rename
    restart_syscall: ""
    rmdir: path
    rseq: pointer int bits bits
    rt_sigaction: signal action pointer size
    rt_sigpending: out_signals size
    rt_sigprocmask: masking signals out_signals size
    rt_sigqueueinfo: int signal pointer
    rt_sigreturn: ""
    rt_sigsuspend: signals size
    rt_sigtimedwait: signals pointer time size
    rt_tgsigqueueinfo: int int signal pointer
    sched_get_priority_max: int
    sched_get_priority_min: int
    sched_getaffinity: int size pointer
    sched_getattr: int pointer int bits
    sched_getparam: int pointer
    sched_getscheduler: int
    sched_rr_get_interval: int pointer
    sched_setaffinity: int size pointer
    sched_setattr: int pointer bits
    sched_setparam: int pointer
    sched_setscheduler: int int pointer
    sched_yield: ""
    select: int pointer pointer pointer pointer
    semctl: int int int hex
    semget: bits int bits
    semop: int pointer size
    semtimedop: int pointer size time
    sendfile: int int pointer size
    sendmmsg: int pointer int sending
    sendmsg: int message sending
    sendto: int data size sending address int
    set_robust_list: pointer size
    set_tid_address: pointer
    setfsgid: int
    setfsuid: int
    setgid: int
    setgroups: int pointer
    setitimer: int pointer pointer
    setpgid: int int
    setpriority: int int int
    setregid: int int
    setresgid: int int int
    setresuid: int int int
    setreuid: int int
    setrlimit: resource pointer
    setsid: ""
    setsockopt: int level int data int
    setuid: int
    setxattr: path path data size bits
    setxattrat: directory path at path pointer size
    shmat: int pointer bits -> hex
    shmctl: int int pointer
    shmdt: pointer
    shmget: bits size bits
    shutdown: int shutdown
    sigaltstack: pointer pointer
    signalfd: int signals size
    signalfd4: int signals size descriptor
    socket: family socket int
    socketpair: family socket int out_pair
    splice: int pointer int pointer size bits
    stat: path out_status
    statfs: path pointer
    statx: directory path at bits out_statx
    symlink: path path
    symlinkat: path directory path
    sync: ""
    sync_file_range: int long long bits
    syncfs: int
    sysfs: int hex pointer
    sysinfo: pointer
    tee: int int size bits
    tgkill: int int signal
    time: pointer
    timer_create: clock pointer pointer
    timer_delete: int
    timer_getoverrun: int
    timer_gettime: int pointer
    timer_settime: int timer pointer pointer
    timerfd_create: clock descriptor
    timerfd_gettime: int pointer
    timerfd_settime: int timer pointer pointer
    times: pointer
    tkill: int signal
    truncate: path long
    umask: mode -> mode
    umount2: path bits
    uname: pointer
    unlink: path
    unlinkat: directory path at
    unshare: clone
    ustat: hex pointer
    utime: path pointer
    utimensat: directory path pointer at
    utimes: path pointer
    vfork: ""
    vmsplice: int pointer size bits
    wait4: int out_wait_status wait pointer
    waitid: id_type int pointer wait pointer
    write: int data size
    writev: int segments int
