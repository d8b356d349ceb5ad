#include "process/program_search.h"

#include "ipc/exec_failure.h"
#include "requests.h"
#include "text.h"
#include "tree/host/cache.h"

enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
};

/* Tells apart a program that is missing from one whose interpreter is. */
static long try_command(const char *name, struct script_prefix *prefix, bool *exists) {
    DECLARE_PATH(path);
    struct file_status status;
    long result = path_take(&path, AT_FDCWD, (guest_ptr)name, 0);
    result = result < 0 ? result : path_status(&path, 0, &status);
    *exists |= result == 0;
    return result < 0 ? result : image_prepare(&path, 0, name, prefix);
}

static const char *search_path(const char **environment) {
    static const char key[] = "PATH=";
    for (const char **variable = environment; *variable; variable++) {
        if (memcmp(*variable, key, sizeof key - 1) == 0) {
            return *variable + sizeof key - 1;
        }
    }
    return "/usr/local/bin:/usr/bin:/bin";
}

static size_t length_before(const char *text, char end) {
    size_t length = 0;
    while (text[length] && text[length] != end) {
        length++;
    }
    return length;
}

static long search(const char *command, const char *directories, struct script_prefix *prefix,
                   bool *exists) {
    static char candidate[PATH_MAX + 1] RARELY_USED; /* A script's prefix points into it. */
    long failure = -ENOENT;
    for (;; directories++) {
        size_t length = length_before(directories, ':');
        struct text name = text_in(candidate, sizeof candidate);
        text_add_bytes(&name, directories, length);
        text_add(&name, length ? "/" : "");
        text_add(&name, command);
        long result = try_command(candidate, prefix, exists);
        if (result != -ENOENT && result != -ENOTDIR && result != -EACCES) {
            return result;
        }
        failure = result == -EACCES ? result : failure;
        directories += length;
        if (!*directories) {
            return failure;
        }
    }
}

void program_find_or_exit(const char *command, const char **environment,
                          struct script_prefix *prefix) {
    current_thread()->syscall = SYS_execve;
    cache_before_exec();
    bool searches = command[0] && command[length_before(command, '/')] == '\0';
    bool exists = false;
    long result = searches ? search(command, search_path(environment), prefix, &exists)
                           : try_command(command, prefix, &exists);
    if (result == 0) {
        return;
    }
    char line[1024];
    struct text message = text_in(line, sizeof line);
    text_add(&message, "cannot run \"");
    text_add_bytes(&message, command, smaller(strlen(command), sizeof line / 2));
    text_add(&message, "\": ");
    const char *cause = explain_exec_failure((int)-result, exists, searches);
    text_add(&message, cause ? cause : "it or its interpreter cannot be read");
    report_detailed(REPORT_CANNOT_RUN, missing_part_of((int)-result, exists, searches), line);
    host(SYS_exit_group,
         result == -ENOENT || result == -ENOTDIR ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}
