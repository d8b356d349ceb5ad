#include "fs/policy_paths.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_LINKS = 40,
    TEXT_SIZE = 2 * PATH_MAX,
};

/* Moves names from the front of `rest` to the end of `plain`. Returns whether a `..` follows. */
static bool take_names(char plain[TEXT_SIZE], const char **rest) {
    char *end = plain + strlen(plain);
    for (const char *name; *(name = *rest + strspn(*rest, "/"));) {
        size_t length = strcspn(name, "/");
        if (length == 2 && strncmp(name, "..", length) == 0) {
            return true;
        }
        if (length > 1 || *name != '.') {
            end = mempcpy(stpcpy(end, "/"), name, length);
            *end = '\0';
        }
        *rest = name + length;
    }
    return false;
}

/* Writes the path anew, with the first link in `plain` replaced by its target. */
static int expand_link(struct place *place, const char *plain, const char *rest,
                       char text[PATH_MAX]) {
    struct file_reply link = {0};
    int error = resolve_find_link(place, &link);
    if (error || link.target_length == 0) {
        return error;
    }
    int kept = link.target[0] == '/' ? 0 : (int)(strrchr(place->path, '/') - place->path);
    char expanded[PATH_MAX];
    int length = snprintf(expanded, sizeof expanded, "%.*s/%.*s%s%s", kept, plain,
                          (int)link.target_length, link.target, plain + place->length, rest);
    memcpy(text, expanded, sizeof expanded);
    return length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

/* Drops the last name of `plain`, and the `..` with which `rest` starts. */
static void step_back(const char *plain, const char *rest, char text[PATH_MAX]) {
    const char *last = strrchr(plain, '/');
    size_t kept = last ? (size_t)(last - plain) : 0;
    const char *after = rest + strspn(rest, "/") + strlen("..");
    memmove(text + kept, after, strlen(after) + 1);
    memcpy(text, plain, kept);
}

int policy_path_resolve(const char *path, enum resolve_mode mode, struct place *place) {
    char text[PATH_MAX];
    int error = snprintf(text, sizeof text, "%s", path) < PATH_MAX ? 0 : -ENAMETOOLONG;
    for (int links = 0; !error;) {
        char plain[TEXT_SIZE] = "";
        const char *rest = text;
        bool goes_back = take_names(plain, &rest);
        error = resolve_unseen(NULL, 0, plain, place);
        place->trailing_slash = *rest != '\0';
        error = error ? error : resolve_look(place, goes_back ? RESOLVE_FOLLOW : mode);
        if (error == -FS_LINK) {
            error = ++links > MAX_LINKS ? -ELOOP : expand_link(place, plain, rest, text);
        } else if (error || !goes_back) {
            return error;
        } else if (place->found) {
            step_back(plain, rest, text);
        } else {
            return -ENOENT;
        }
    }
    return error;
}
