// Reaches the kernel in each way that a scan must follow: a library call, syscall(3), a pointer, a
// thread, a handler.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int (*volatile remove_folder)(const char *) = rmdir;

static void on_signal(int number) {
    (void)number;
    umask(077);
}

static void *in_thread(void *folder) {
    return mkdir(folder, 0700) == 0 && remove_folder(folder) == 0 ? folder : NULL;
}

int main(void) {
    pthread_t thread;
    void *result = NULL;
    if (pthread_create(&thread, NULL, in_thread, "folder") != 0 ||
        pthread_join(thread, &result) != 0) {
        return 1;
    }
    if (signal(SIGUSR1, on_signal) == SIG_ERR || raise(SIGUSR1) != 0) {
        return 2;
    }
    if (fork() == 0) {
        _exit(0);
    }
    if (wait(NULL) < 0 || syscall(SYS_getpgid, 0) < 0) {
        return 3;
    }
    puts(result ? "done" : "failed");
    return 0;
}
