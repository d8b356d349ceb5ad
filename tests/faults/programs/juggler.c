// `juggler` makes and closes pipes for ever, and so spends much of its time holding the lock on
// the sandbox's tables. `juggler answer` does so once for each line of input, and prints "ok".
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void juggle(void) {
    int ends[2];
    char byte = 0;
    if (pipe(ends) < 0 || write(ends[1], "x", 1) != 1 || close(ends[1]) < 0 ||
        read(ends[0], &byte, 1) != 1 || byte != 'x' || read(ends[0], &byte, 1) != 0 ||
        close(ends[0]) < 0) {
        perror("juggler");
        exit(1);
    }
}

int main(int count, char **arguments) {
    (void)arguments;
    for (char line[16]; count == 1 || fgets(line, sizeof line, stdin);) {
        juggle();
        if (count > 1) {
            dprintf(STDOUT_FILENO, "ok\n");
        }
    }
    return 0;
}
