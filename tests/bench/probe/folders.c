/* Operations in one large folder, which holds `crowd_size` empty files whose names are numbers. */
#include "probe.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static DIR *listing;
static uint64_t entries_listed;

static void name_file(char path[PATH_MAX], const char *prefix, uint64_t number) {
    snprintf(path, PATH_MAX, "%s/%s%ju", subject_path, prefix, (uintmax_t)number);
}

static void create(const char *path) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    require(descriptor >= 0 && close(descriptor) == 0, "creating a file");
}

/* Visits every file, so that a small folder and a large one are equally warm. A tmpfs or a volume
 * starts empty, and gets its files here. */
static void fill_folder(void) {
    char path[PATH_MAX];
    struct stat attributes;
    require(mkdir(subject_path, 0755) == 0 || errno == EEXIST, "mkdir");
    for (uint64_t number = 0; number < crowd_size; number++) {
        name_file(path, "", number);
        if (stat(path, &attributes) != 0) {
            require(errno == ENOENT, "stat");
            create(path);
        }
    }
}

static void stat_and_open_any(uint64_t iteration) {
    char path[PATH_MAX];
    struct stat attributes;
    name_file(path, "", scatter(iteration, crowd_size));
    require(stat(path, &attributes) == 0 && S_ISREG(attributes.st_mode), "stat");
    int descriptor = open(path, O_RDONLY);
    require(descriptor >= 0 && close(descriptor) == 0, "open");
}

static void create_rename_and_remove(uint64_t iteration) {
    char first[PATH_MAX];
    char second[PATH_MAX];
    name_file(first, "new-", iteration);
    name_file(second, "renamed-", iteration);
    create(first);
    require(rename(first, second) == 0, "rename");
    require(unlink(second) == 0, "unlink");
}

static void list_entry(uint64_t iteration) {
    (void)iteration;
    if (readdir(listing)) {
        entries_listed++;
        return;
    }
    require(entries_listed == crowd_size + 2, "readdir"); /* With "." and "..". */
    entries_listed = 0;
    rewinddir(listing);
}

static void finish_listing(void) {
    do {
        list_entry(0);
    } while (entries_listed != 0);
}

static void open_listing(void) {
    fill_folder();
    listing = opendir(subject_path);
    require(listing != NULL, "opendir");
    finish_listing();
}

const struct operation folder_operations[] = {
    {"lookup", stat_and_open_any, NULL, NULL},
    {"folder-lookup", stat_and_open_any, fill_folder, NULL},
    {"folder-create", create_rename_and_remove, fill_folder, NULL},
    {"folder-list", list_entry, open_listing, finish_listing},
    {0},
};
