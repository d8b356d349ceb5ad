/* Waits for the host to wake from a suspend. Prints the uptime, and whether the counter went back.
 */
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double seconds_of(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* In this order, a pause between the two readings cannot pass for a suspend. */
static double seconds_suspended(void) {
    double with_suspends = seconds_of(CLOCK_BOOTTIME);
    return with_suspends - seconds_of(CLOCK_MONOTONIC);
}

int main(int count, char **arguments) {
    int sleeps = count > 1 && strcmp(arguments[1], "sleeping") == 0;
    unsigned long long counter = __builtin_ia32_rdtsc();
    puts("ready");
    (void)fflush(stdout);
    while (seconds_suspended() < 0.5) {
        if (sleeps) {
            sleep(1);
        }
    }
    printf("%ld %d\n", (long)seconds_of(CLOCK_BOOTTIME), __builtin_ia32_rdtsc() < counter);
    return 0;
}
