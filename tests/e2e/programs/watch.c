// Prints the name in the first change to a directory.
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

int main(int argc, char **argv) {
    _Alignas(struct inotify_event) char bytes[4096];
    int fd = inotify_init();
    if (argc != 2 || inotify_add_watch(fd, argv[1], IN_MODIFY) < 0 || puts("watching") < 0 ||
        fflush(stdout) != 0 || read(fd, bytes, sizeof bytes) <= 0) {
        return 1;
    }
    return puts(((const struct inotify_event *)bytes)->name) < 0;
}
