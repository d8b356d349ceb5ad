#include "lib/mounts/host_mounts.h"

#include "lib/confine/fail.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

FILE *host_mounts_open(void) {
    FILE *list = fopen("/proc/self/mountinfo", "re");
    must(list ? 0 : -1, "list the host's mounts");
    return list;
}

/* Blanks and backslashes in a field are written as in "\040". */
static char *take_field(char **line) {
    char *field = *line ? strsep(line, " \n") : must_copy("");
    char *to = field;
    for (const char *from = field; *from; to++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return field;
}

/* A line is "ID PARENT MAJOR:MINOR ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS". */
bool host_mounts_next(FILE *list, struct host_mount *mount) {
    static char *line;
    static size_t size;
    if (getline(&line, &size, list) <= 0) {
        return false;
    }
    char *rest = line;
    take_field(&rest);
    take_field(&rest);
    char *colon;
    unsigned long major_number = strtoul(take_field(&rest), &colon, 10);
    mount->device = makedev(major_number, strtoul(colon + 1, NULL, 10));
    mount->root = take_field(&rest);
    mount->point = take_field(&rest);
    while (rest && strcmp(take_field(&rest), "-") != 0) {
    }
    mount->type = take_field(&rest);
    take_field(&rest);
    mount->options = take_field(&rest);
    return true;
}
