"""Evaluates each line of its input, and answers with the value or the name of the errno."""

import ctypes
import errno
import mmap
import os
import socket
import sys

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
names = {"ctypes": ctypes, "libc": libc, "os": os, "mmap": mmap, "socket": socket}
for line in sys.stdin:
    try:
        print(repr(eval(line, names)), flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
