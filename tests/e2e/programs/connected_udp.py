"""Uses connected UDP sockets, and prints what it sees, which is the same natively and in a sandbox.

    connected_udp.py HOST ECHO_PORT OTHER_ECHO_PORT DEAD_PORT

The echo ports answer "port" with the sender's port, and anything else with itself.
"""

import errno
import os
import select
import socket
import sys
import threading
import time

host = socket.gethostbyname(sys.argv[1])
echo, other_echo, dead = ((host, int(port)) for port in sys.argv[2:])


def connected(peer):
    own = socket.socket(type=socket.SOCK_DGRAM)
    own.connect(peer)
    return own


def show(call, *arguments):
    try:
        print(call(*arguments))
    except OSError as error:
        print(errno.errorcode[error.errno])


def port_on_host(own):
    own.send(b"port")
    return own.recv(99)


def read_before_anything_is_sent():
    own = connected(echo)
    reader = threading.Thread(target=show, args=(own.recv, 99))
    reader.start()
    time.sleep(0.02)
    own.send(b"first")
    reader.join()


def keep_boundaries_and_edges():
    own, events = connected(echo), select.epoll()
    events.register(own, select.EPOLLIN | select.EPOLLET)
    show(own.recv, 9, socket.MSG_DONTWAIT)
    own.sendmsg([b"in ", b"two parts"])
    print([found for _, found in events.poll(20)], events.poll(0))
    show(own.recv, 2, socket.MSG_PEEK)
    parts = [bytearray(2), bytearray(3)]
    size, _, flags, source = own.recvmsg_into(parts)
    print(size, parts, flags, source == own.getpeername() == echo)
    own.sendto(b"", echo)
    show(own.recv, 9)
    show(own.send, bytes(70000))
    own.shutdown(socket.SHUT_RDWR)
    show(own.send, b"late")
    show(own.recv, 9)


def keep_the_port_in_a_child_and_after_sendto():
    own = connected(echo)
    first = port_on_host(own)
    if os.fork() == 0:
        os._exit(port_on_host(own) != first)
    print(os.wait()[1])
    own = socket.socket(type=socket.SOCK_DGRAM)
    own.sendto(b"port", echo)
    first = own.recv(99)
    own.connect(echo)
    print(port_on_host(own) == first)


def follow_a_new_peer():
    own = connected(echo)
    port_on_host(own)
    reader = threading.Thread(target=show, args=(lambda: own.recvfrom(99) == (b"moved", other_echo),))
    reader.start()
    time.sleep(0.02)
    own.connect(other_echo)
    own.send(b"moved")
    reader.join()


def hear_of_a_dead_port():
    own = connected(dead)
    own.send(b"anyone")
    show(own.recv, 9)


read_before_anything_is_sent()
keep_boundaries_and_edges()
keep_the_port_in_a_child_and_after_sendto()
follow_a_new_peer()
hear_of_a_dead_port()
