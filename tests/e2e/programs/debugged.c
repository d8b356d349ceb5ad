/* Something to debug. `debugged threads|wait|crash|abort|children` does more than add two numbers.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int total = 40;
int *volatile nowhere;

__attribute__((noinline)) int add(int amount) {
    volatile int doubled = 2 * amount;
    total += doubled;
    return total;
}

static void *work(void *argument) {
    add(5);
    return argument;
}

static void run_children(void) {
    if (fork() == 0) {
        _exit(add(0));
    }
    int status = 0;
    wait(&status);
    printf("child %d\n", WEXITSTATUS(status));
    fflush(stdout);
    execl("/bin/echo", "echo", "replaced", (char *)NULL);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t thread;
    if (strcmp(mode, "threads") == 0) {
        pthread_create(&thread, NULL, work, NULL);
        pthread_join(thread, NULL);
    } else if (strcmp(mode, "wait") == 0) {
        puts("waiting");
        fflush(stdout);
        printf("got %c\n", getchar());
    } else if (strcmp(mode, "crash") == 0) {
        *nowhere = 1;
    } else if (strcmp(mode, "abort") == 0) {
        abort();
    } else if (strcmp(mode, "children") == 0) {
        run_children();
    }
    printf("total %d\n", add(1));
    return 3;
}
