/* Makes one call of each kind that the trace decodes, by number so that no library chooses another.
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void ignore(int number) {
    (void)number;
}

static void *in_a_thread(void *nothing) {
    syscall(SYS_mkdir, "/tmp", 0700);
    return nothing;
}

int main(void) {
    char bytes[8];
    struct stat status;
    syscall(SYS_openat, AT_FDCWD, "/missing\033[2J\n\xff", O_RDONLY | O_CLOEXEC, 0777);
    long file = syscall(SYS_openat, AT_FDCWD, "/tmp/file", O_RDWR | O_CREAT | O_EXCL, 0640);
    syscall(SYS_write, file, "0123456789012345678901234567890\"more", 36L);
    syscall(SYS_pread64, file, bytes, 3L, 2L);
    syscall(SYS_fstat, file, &status);
    syscall(SYS_mmap, NULL, 4096L, PROT_READ, MAP_SHARED, file, 0L);
    syscall(SYS_unlink, 8L);
    struct sockaddr_in closed = {
        .sin_family = AF_INET, .sin_port = htons(9), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    syscall(SYS_connect, socket(AF_INET, SOCK_STREAM, 0), &closed, sizeof closed);
    syscall(SYS_chroot, "/tmp");
    syscall(1000, 1L);
    (void)signal(SIGUSR1, ignore);
    kill(getpid(), SIGUSR1);
    pthread_t thread;
    pthread_create(&thread, NULL, in_a_thread, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        execve("/bin/false", (char *[]){"false", NULL}, (char *[]){"A=b", NULL});
    }
    int ending;
    syscall(SYS_wait4, -1, &ending, 0, NULL);
    return syscall(SYS_read, 0, bytes, sizeof bytes) < 0;
}
