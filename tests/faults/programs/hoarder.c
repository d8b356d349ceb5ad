// Twice: opens numbered files until it cannot, prints their count and the error, writes each one's
// number to it, and closes them.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_FILES = 4096
};

static int hoard(void) {
    static int files[MOST_FILES];
    int count = 0;
    for (; count < MOST_FILES; count++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d", count);
        files[count] = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0644);
        if (files[count] < 0) {
            break;
        }
    }
    printf("%d %s\n", count, strerror(errno));
    for (int i = 0; i < count; i++) {
        if (dprintf(files[i], "%d", i) < 0 || fsync(files[i]) < 0 || close(files[i]) < 0) {
            perror("hoarder");
            return 1;
        }
    }
    return 0;
}

int main(void) {
    int failed = hoard();
    return failed ? failed : hoard();
}
