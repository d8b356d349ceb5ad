// Watching files and directories.
#include "harness.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

static void show_events(int fd) {
    _Alignas(struct inotify_event) char bytes[PAGE];
    long size = read(fd, bytes, sizeof bytes);
    say("read: %s", size < 0 ? error_name(errno) : "events");
    for (long at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(bytes + at);
        say("%d %#x %s", event->wd, event->mask, event->len ? event->name : "-");
        at += (long)(sizeof *event + event->len);
    }
}

CASE(a_directory_reports_every_change) {
    int fd = MUST(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    MUST(mkdir("watched", 0755));
    SHOW(inotify_add_watch(fd, "watched",
                           IN_ALL_EVENTS & ~(IN_ACCESS | IN_OPEN | IN_CLOSE_NOWRITE)));
    show_poll(fd);
    make_file("watched/a", "text");
    int waiting = 0;
    MUST(ioctl(fd, FIONREAD, &waiting));
    SHOW(waiting);
    SHOW(read(fd, &waiting, sizeof waiting));
    show_poll(fd);
    MUST(chmod("watched/a", 0600));
    MUST(rename("watched/a", "watched/b"));
    MUST(mkdir("watched/c", 0755));
    MUST(symlink("b", "watched/d"));
    MUST(unlink("watched/d"));
    MUST(unlink("watched/b"));
    MUST(rmdir("watched/c"));
    MUST(rmdir("watched"));
    show_events(fd);
    show_events(fd);
}

CASE(watches_belong_to_files_not_names) {
    int fd = MUST(syscall(SYS_inotify_init));
    make_file("file", "");
    MUST(symlink("file", "link"));
    SHOW(inotify_add_watch(fd, "file", IN_MODIFY));
    SHOW(inotify_add_watch(fd, "link", IN_MOVE_SELF | IN_MASK_ADD));
    SHOW(inotify_add_watch(fd, "link", IN_DELETE_SELF | IN_DONT_FOLLOW));
    SHOW(inotify_add_watch(fd, "file", IN_MODIFY | IN_ONLYDIR));
    SHOW(inotify_add_watch(fd, "missing", IN_MODIFY));
    SHOW(inotify_add_watch(STDOUT_FILENO, "file", IN_MODIFY));
    MUST(rename("file", "moved"));
    make_file("moved", "new");
    MUST(unlink("link"));
    SHOW(inotify_rm_watch(fd, 1));
    SHOW(inotify_rm_watch(fd, 1));
    show_events(fd);
}

CASE(an_event_wakes_a_waiter) {
    int fd = MUST(inotify_init1(0));
    int set = MUST(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    MUST(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event));
    MUST(inotify_add_watch(fd, ".", IN_CREATE));
    for (int round = 0; round < 3; round++) {
        if (MUST(fork()) == 0) {
            pause_milliseconds(20);
            _exit(mkdir(&"abc"[round], 0755));
        }
        if (round > 0) {
            SHOW(epoll_wait(set, &event, 1, 10000));
        }
        show_events(fd);
    }
}

CASE(closed_instances_are_given_back) {
    for (int i = 0; i < 100; i++) {
        MUST(close(MUST(inotify_init1(0))));
    }
    show_link(descriptor_path("/proc/self/fd", MUST(inotify_init1(0))));
}

CASE(a_close_is_reported_while_its_process_does_nothing_more) {
    int fd = MUST(inotify_init1(0));
    MUST(inotify_add_watch(fd, ".", IN_CLOSE_WRITE));
    pid_t child = MUST(fork());
    if (child == 0) {
        pause_milliseconds(20);
        make_file("first", "");
        make_file("second", "");
        for (volatile bool busy = true; busy;) {
        }
    }
    char records[2][sizeof(struct inotify_event) + 16];
    for (size_t size = 0; size < sizeof records;) {
        size += (size_t)MUST(read(fd, (char *)records + size, sizeof records - size));
    }
    say("%s %s", records[0] + sizeof(struct inotify_event),
        records[1] + sizeof(struct inotify_event));
    kill_and_reap(child);
}

CASE(a_file_that_is_open_reports_under_its_latest_name) {
    int fd = MUST(inotify_init1(IN_NONBLOCK));
    MUST(mkdir("first", 0755));
    MUST(mkdir("second", 0755));
    int file = MUST(open("first/log", O_WRONLY | O_CREAT, 0644));
    SHOW(inotify_add_watch(fd, "first", IN_MODIFY | IN_ATTRIB));
    SHOW(inotify_add_watch(fd, "second", IN_MODIFY | IN_ATTRIB | IN_CREATE));
    SHOW(inotify_add_watch(fd, "first/log", IN_MODIFY | IN_ONESHOT));
    SHOW(inotify_add_watch(fd, "first", IN_MODIFY | IN_MASK_CREATE));
    MUST(write(file, "a", 1));
    MUST(rename("first/log", "second/old"));
    MUST(write(file, "b", 1));
    MUST(write(file, "c", 1));
    MUST(fchmod(file, 0600));
    MUST(ftruncate(file, 0));
    MUST(link("second/old", "second/other"));
    MUST(utimensat(AT_FDCWD, "second/other", NULL, 0));
    MUST(chmod("second", 0700));
    show_events(fd);
}

CASE(a_queue_that_nobody_reads_ends_in_an_overflow) {
    int fd = MUST(inotify_init1(IN_NONBLOCK));
    make_file("a", "");
    make_file("b", "");
    MUST(inotify_add_watch(fd, ".", IN_ATTRIB));
    for (int i = 0; i < 20000; i++) {
        MUST(chmod(i % 2 ? "a" : "b", 0600));
    }
    _Alignas(struct inotify_event) char bytes[PAGE];
    struct inotify_event last = {0};
    for (long size; (size = read(fd, bytes, sizeof bytes)) > 0;) {
        for (long at = 0; at < size; at += (long)(sizeof last + last.len)) {
            memcpy(&last, bytes + at, sizeof last);
        }
    }
    say("%d %#x", last.wd, last.mask);
    MUST(chmod("a", 0644));
    show_events(fd);
}

CASE(a_watch_can_leave_out_files_without_a_name) {
    int fd = open_new("file", "");
    int watcher = MUST(inotify_init1(IN_NONBLOCK));
    char events[PAGE];
    MUST(inotify_add_watch(watcher, ".", IN_MODIFY | IN_EXCL_UNLINK));
    MUST(write(fd, "x", 1));
    SHOW(read(watcher, events, sizeof events));
    MUST(unlink("file"));
    MUST(write(fd, "x", 1));
    SHOW(read(watcher, events, sizeof events));
}
