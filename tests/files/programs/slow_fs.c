/*
 * slow_fs POINT COMMAND...
 * Runs the command in a mount namespace that has a FUSE file system at POINT. Every name exists
 * there. An operation on the file that is named after it says "hanging" on standard error, and
 * does not return until the file "go" is in the working directory.
 */
#define FUSE_USE_VERSION 312
#include <fuse.h>
#include <fuse_lowlevel.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

static void hang_at(const char *path, const char *name) {
    if (strcmp(path, name) == 0 && access("go", F_OK) < 0) {
        (void)fputs("hanging\n", stderr);
        while (access("go", F_OK) < 0) {
            usleep(10 * 1000);
        }
    }
}

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file) {
    hang_at(path, "/stat");
    bool is_directory = strcmp(path, "/") == 0 || strcmp(path, "/list") == 0;
    *status = (struct stat){
        .st_mode = is_directory ? S_IFDIR | 0755 : S_IFREG | 0644, .st_nlink = 1, .st_size = 1};
    return 0;
}

static int open_file(const char *path, struct fuse_file_info *file) {
    hang_at(path, "/open");
    file->direct_io = 1;
    return 0;
}

static int read_file(const char *path, char *bytes, size_t size, off_t offset,
                     struct fuse_file_info *file) {
    hang_at(path, "/read");
    *bytes = 'x';
    return offset == 0;
}

static int flush_file(const char *path, struct fuse_file_info *file) {
    hang_at(path, "/close");
    return 0;
}

static int list(const char *path, void *listing, fuse_fill_dir_t add, off_t offset,
                struct fuse_file_info *file, enum fuse_readdir_flags flags) {
    hang_at(path, "/list");
    return add(listing, "x", NULL, 0, 0);
}

static void *serve(void *fuse) {
    struct fuse_loop_config *settings = fuse_loop_cfg_create();
    fuse_loop_cfg_set_max_threads(settings, 64);
    fuse_loop_mt(fuse, settings);
    return NULL;
}

int main(int argc, char **argv) {
    static const struct fuse_operations operations = {.getattr = get_attributes,
                                                      .open = open_file,
                                                      .read = read_file,
                                                      .flush = flush_file,
                                                      .readdir = list};
    struct fuse_args arguments = FUSE_ARGS_INIT(2, ((char *[]){argv[0], "-oallow_other", NULL}));
    struct fuse *fuse = fuse_new(&arguments, &operations, sizeof operations, NULL);
    if (argc < 3 || !fuse || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 || fuse_mount(fuse, argv[1]) < 0) {
        perror("mount");
        return 2;
    }
    pid_t child = fork();
    if (child == 0) {
        close(fuse_session_fd(fuse_get_session(fuse)));
        execv(argv[2], argv + 2);
        _exit(127);
    }
    pthread_t server;
    int status;
    if (pthread_create(&server, NULL, serve, fuse) != 0 || waitpid(child, &status, 0) != child) {
        return 2;
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 2);
}
