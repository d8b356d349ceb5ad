"""Checks of sockets that reach the outside. Runs those that are named, beside outside_network.py, and prints "passed".

The policy allows 192.0.2.1:7001, 192.0.2.1:7009, [2001:db8::1]:7001, host:7001 and 192.0.2.99:7001, which is silent,
and publishes port 8080.
"""

import errno
import fcntl
import os
import select
import signal
import socket
import struct
import sys
import tempfile
import threading
import time

OPEN, CLOSED, SILENT = ("192.0.2.1", 7001), ("192.0.2.1", 7009), ("192.0.2.99", 7001)
FORBIDDEN = ("192.0.2.2", 7001)
GREETING = b"192.0.2.1\n"
PATIENCE = 20
TCP_SYN_SENT = 2


def fails(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return error.errno
    return 0


def wait_for(connection, events):
    poller = select.poll()
    poller.register(connection, events)
    assert poller.poll(PATIENCE * 1000)


def is_connecting(connection):
    return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == TCP_SYN_SENT


def options_survive():
    settings = [
        (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
        (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 77),
        (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 12345),
        (socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno"),
        (socket.IPPROTO_IP, socket.IP_TOS, 0x10),
        (socket.IPPROTO_IP, socket.IP_TTL, 33),
        (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
        (socket.SOL_SOCKET, socket.SO_RCVBUF, 50000),
        (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3)),
        (socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", PATIENCE, 0)),
    ]
    with socket.socket() as connection:
        for setting in settings:
            connection.setsockopt(*setting)
        before = [connection.getsockopt(level, name, 16) for level, name, _ in settings]
        connection.connect(OPEN)
        assert [connection.getsockopt(level, name, 16) for level, name, _ in settings] == before
        assert connection.recv(99) == GREETING


def a_listeners_options_reach_its_clients():
    """Those that are set before it listens, and after."""
    early, late = (socket.IPPROTO_TCP, socket.TCP_NODELAY), (socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    for value in (0, 1):
        with socket.socket() as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            server.setsockopt(*early, value)
            server.bind(("", 8080))
            server.listen()
            server.setsockopt(*late, value)
            with socket.create_connection(("127.0.0.1", 8080)), server.accept()[0] as accepted:
                assert [accepted.getsockopt(*early), accepted.getsockopt(*late)] == [value, value]


def no_socket_of_the_host_joins_a_group():
    """The host would announce the group to its network."""
    loopback, join_group, join_source_group = 1, 42, 46
    group, source = socket.inet_aton("239.1.2.3"), socket.inet_aton("192.0.2.1")
    group6, source6 = (socket.inet_pton(socket.AF_INET6, each) for each in ("ff0e::123", "2001:db8::1"))
    named = struct.pack("=I4xH2x4s120xH2x4s120x", loopback, socket.AF_INET, group, socket.AF_INET, source)
    named6 = struct.pack("=I4xH6x16s104xH6x16s104x", loopback, socket.AF_INET6, group6, socket.AF_INET6, source6)
    requests = [
        (socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group + source),
        (socket.IPPROTO_IP, 39, group + source + source),  # IP_ADD_SOURCE_MEMBERSHIP
        (socket.IPPROTO_IP, join_group, named),
        (socket.IPPROTO_IP, join_source_group, named),
        (socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, group6 + struct.pack("I", loopback)),
        (socket.IPPROTO_IPV6, join_group, named6),
        (socket.IPPROTO_IPV6, join_source_group, named6),
    ]
    for level, name, request in requests:
        with socket.create_connection(OPEN if level == socket.IPPROTO_IP else ("2001:db8::1", 7001)) as connection:
            error = fails(connection.setsockopt, level, name, request)
            assert error in (errno.EPROTO, errno.ENOPROTOOPT, errno.EPERM), (level, name, error)


def flags_and_duplicates_survive():
    with socket.socket() as connection:
        far = fcntl.fcntl(connection, fcntl.F_DUPFD, 500)
        fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
        near = connection.dup()
        near.connect(OPEN)
        assert [os.get_inheritable(fd) for fd in (connection.fileno(), near.fileno(), far)] == [False, False, True]
        assert os.get_blocking(far)
        assert fcntl.fcntl(far, fcntl.F_GETOWN) == os.getpid()
        near.close()
        assert os.read(far, 99) == GREETING
        connection.sendall(b"echo")
        assert os.read(far, 99) == b"echo"
        os.close(far)


def epoll_registrations_survive():
    """At every low number, since the other side has descriptors of its own there."""
    sets = [select.epoll(), select.epoll()]
    connections = [socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) for _ in range(40)]
    for connection in connections:
        sets[0].register(connection, select.EPOLLIN | select.EPOLLET)
        sets[1].register(connection, select.EPOLLOUT)
        assert connection.connect_ex(OPEN) in (0, errno.EINPROGRESS)
        assert sets[0].poll(PATIENCE) == [(connection.fileno(), select.EPOLLIN)]
        assert sets[0].poll(0) == []
        assert sets[1].poll(0) == [(connection.fileno(), select.EPOLLOUT)]
        sets[1].modify(connection, select.EPOLLPRI)
        sets[0].unregister(connection)


def names_are_the_workloads():
    for target in (OPEN, ("169.254.1.2", 7001)):
        with socket.create_connection(target) as connection:
            assert connection.getpeername() == target
            assert connection.getsockname()[0] == "169.254.1.1"
    with socket.create_connection(OPEN, source_address=("", 4321)) as connection:
        assert connection.getsockname() == ("169.254.1.1", 4321)
    with socket.socket(socket.AF_INET6) as connection:
        connection.connect(("::ffff:192.0.2.1", 7001))
        assert connection.getsockname()[0] == "::ffff:169.254.1.1"
        assert connection.getpeername()[:2] == ("::ffff:192.0.2.1", 7001)
    with socket.create_connection(("2001:db8::1", 7001)) as connection:
        assert connection.recv(99) == b"2001:db8::1\n"


def a_connect_need_not_block():
    with socket.socket() as connection:
        connection.setblocking(False)
        assert connection.connect_ex(OPEN) == errno.EINPROGRESS
        wait_for(connection, select.POLLOUT)
        assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0
        assert [connection.connect_ex(OPEN), connection.connect_ex(OPEN)] == [0, errno.EISCONN]
        assert not os.get_blocking(connection.fileno())
    with socket.socket() as connection:
        connection.setblocking(False)
        assert [connection.connect_ex(SILENT), connection.connect_ex(SILENT)] == [errno.EINPROGRESS, errno.EALREADY]
        assert select.select([], [connection], [], 0.05)[1] == []


def a_socket_takes_no_second_address():
    with socket.create_connection(OPEN) as connection:
        assert connection.connect_ex(CLOSED) == errno.EISCONN
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 4001))
        assert [fails(bound.bind, ("127.0.0.1", 4002)) for _ in range(2)] == [errno.EINVAL] * 2


def a_refused_socket_can_try_again():
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in (OPEN, server.getsockname()):
            with socket.socket() as connection:
                assert connection.connect_ex(CLOSED) == errno.ECONNREFUSED
                assert connection.connect_ex(FORBIDDEN) == errno.ENETUNREACH
                connection.connect(target)
                assert connection.getpeername() == target


def a_slow_connect_stalls_nothing():
    slow = socket.socket()
    threading.Thread(target=slow.connect_ex, args=(SILENT,), daemon=True).start()
    while not is_connecting(slow):
        time.sleep(0.001)
    with socket.create_connection(OPEN) as connection:
        assert connection.recv(99) == GREETING
    assert is_connecting(slow)


def a_slow_connect_keeps_its_timeout_and_takes_signals():
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 30000))
        assert connection.connect_ex(SILENT) == errno.EINPROGRESS

    def expire(*_):
        raise TimeoutError(errno.ETIME, "the alarm")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    assert fails(socket.socket().connect, SILENT) == errno.ETIME


def a_published_listener_is_on_the_loopback():
    for family, address in ((socket.AF_INET, "0.0.0.0"), (socket.AF_INET6, "::"), (socket.AF_INET, "127.0.0.1")):
        with socket.create_server((address, 8080), family=family, dualstack_ipv6=address == "::") as server:
            assert server.getsockname()[:2] == (address, 8080)
            server.listen(5)
            assert fails(socket.create_server, ("127.0.0.1", 8080)) == errno.EADDRINUSE
            with socket.create_connection(("127.0.0.1", 8080)) as client, server.accept()[0] as accepted:
                assert accepted.family == family
                assert accepted.getsockname()[1] == 8080
                client.sendall(b"ping")
                assert accepted.recv(9) == b"ping"
        assert fails(socket.create_connection, ("127.0.0.1", 8080)) == errno.ECONNREFUSED


def unix_sockets_work_among_threads():
    done = threading.Event()
    threading.Thread(target=done.wait).start()
    os.chdir(tempfile.mkdtemp())
    os.umask(0o027)
    try:
        for name in ("relative", os.path.abspath("absolute"), "\0abstract"):
            with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
                server.bind(name)
                server.listen()
                client.connect(name)
                peer = server.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                assert struct.unpack("3i", peer)[1:] == (os.getuid(), os.getgid())
        assert os.stat("relative").st_mode & 0o777 == 0o750
        assert fails(socket.socket(socket.AF_UNIX).connect, "missing") == errno.ENOENT
    finally:
        done.set()


def datagrams_and_names_work():
    with socket.socket(type=socket.SOCK_DGRAM) as unconnected:
        unconnected.settimeout(PATIENCE)
        unconnected.sendto(b"x", FORBIDDEN)
        unconnected.sendto(b"x", ("example.org", 7002))
        assert unconnected.recvfrom(99) == (b"192.0.2.200", ("192.0.2.200", 7002))
    assert fails(socket.getaddrinfo, "notexample.org", 1) == socket.EAI_NONAME


for name in sys.argv[1:]:
    globals()[name]()
print("passed")
