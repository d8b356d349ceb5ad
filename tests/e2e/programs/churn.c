/* For each number on standard input, makes, reads and removes that many files with fresh names. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **arguments) {
    char line[32];
    long serial = 0;
    while (count == 2 && fgets(line, sizeof line, stdin)) {
        for (long left = strtol(line, NULL, 10); left > 0; left--) {
            char path[4096];
            (void)snprintf(path, sizeof path, "%s/%ld", arguments[1], serial++);
            if (close(creat(path, 0600)) < 0 || close(open(path, O_RDONLY)) < 0 ||
                unlink(path) < 0) {
                perror(path);
                return 1;
            }
        }
        puts("done");
        (void)fflush(stdout);
    }
    return 0;
}
