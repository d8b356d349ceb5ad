"""Opens a/file, b/file, c/file and d/file, each by a name that only its process's state explains."""

import os
import threading


def touch(name, directory=None):
    os.close(os.open(name, os.O_RDONLY, dir_fd=directory))


first, second = (os.open(name, os.O_RDONLY | os.O_DIRECTORY) for name in "ab")
touch("file", os.dup(first))

if os.fork() == 0:
    os.fchdir(second)
    touch("file")
    os._exit(0)
assert os.wait()[1] == 0

# A thread shares the working directory, while the child's change stayed its own.
thread = threading.Thread(target=os.chdir, args=["c"])
thread.start()
thread.join()
touch("file")
touch("../d/file")
print("done")
