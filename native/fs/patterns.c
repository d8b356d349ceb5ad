#include "fs/patterns.h"

#include "fs/backend.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <fnmatch.h>
#include <string.h>

/* Each step but the last of a pattern leads to the next in this array. */
static struct step {
    const char *name;
    const struct plan_pattern *pattern; /* NULL for a name of the source */
    bool is_first;                      /* This and the next are within the pattern. */
    bool is_last;
    bool is_any_depth;
} steps[MAX_PATTERN_STEPS];
static size_t step_count;

/* One mount's steps: the names of its source, and then each of its patterns. */
static struct list {
    const struct mount *cover;
    size_t start;
    size_t patterns_start;
    size_t end;
} * lists;
static size_t list_count;

static void add_steps(const char *path, const struct plan_pattern *pattern, const char *origin) {
    char *names = must_copy(path);
    for (bool is_first = true; names; is_first = false) {
        if (step_count == MAX_PATTERN_STEPS) {
            fail("use fewer patterns",
                 "the `hide` patterns and their sources have over %d names (%s)", MAX_PATTERN_STEPS,
                 origin);
        }
        const char *name = strsep(&names, "/");
        steps[step_count++] = (struct step){.name = name,
                                            .pattern = pattern,
                                            .is_first = is_first,
                                            .is_last = names == NULL,
                                            .is_any_depth = pattern && strcmp(name, "**") == 0};
    }
}

void patterns_add(const struct mount *cover, const char *source) {
    struct list list = {.cover = cover, .start = step_count};
    if (strcmp(source, "/") != 0) {
        add_steps(source + 1, NULL, cover->spec->origin);
    }
    list.patterns_start = step_count;
    for (size_t i = 0; i < plan->pattern_count; i++) {
        if (strcmp(plan->patterns[i].mount_path, cover->spec->path) == 0) {
            add_steps(plan->patterns[i].names, &plan->patterns[i], cover->spec->origin);
        }
    }
    list.end = step_count;
    lists = must_grow(lists, list_count, sizeof *lists);
    lists[list_count++] = list;
}

static bool has_reached(const struct progress *progress, size_t index) {
    return progress->steps[index / 64] >> index % 64 & 1;
}

/* `**` may stand for no name at all, so what follows it is reached too. */
static void reach(struct progress *progress, size_t index) {
    do {
        progress->steps[index / 64] |= 1ULL << index % 64;
    } while (steps[index++].is_any_depth);
}

static void reach_source(struct progress *progress, const struct list *list) {
    for (size_t i = list->patterns_start; i < list->end; i++) {
        if (steps[i].is_first) {
            reach(progress, i);
        }
    }
}

struct progress patterns_at_host_root(void) {
    struct progress progress = {0};
    for (const struct list *list = lists; list < lists + list_count; list++) {
        if (list->start == list->patterns_start) {
            reach_source(&progress, list);
        } else {
            reach(&progress, list->start);
        }
    }
    return progress;
}

static bool matches(const struct step *step, const char *name) {
    if (!step->pattern) {
        return strcmp(step->name, name) == 0;
    }
    return fnmatch(step->name, name, FNM_NOESCAPE) == 0;
}

/* Within one list, the last pattern that matches decides. */
static struct covers enter_in_list(const struct list *list, const struct progress *progress,
                                   const char *name, struct progress *next) {
    struct covers covers = {0};
    for (size_t i = list->start; i < list->end; i++) {
        const struct step *step = &steps[i];
        if (!has_reached(progress, i)) {
            continue;
        }
        if (step->is_any_depth) {
            reach(next, i);
        } else if (!matches(step, name)) {
            continue;
        } else if (!step->is_last) {
            reach(next, i + 1);
        } else if (!step->pattern) {
            reach_source(next, list);
        } else {
            covers.of_folder = step->pattern->is_negated ? NULL : list->cover;
            covers.of_file = step->pattern->is_for_folders ? covers.of_file : covers.of_folder;
        }
    }
    return covers;
}

struct covers patterns_enter(struct progress *progress, const char *name) {
    struct progress next = {0};
    struct covers covers = {0};
    for (const struct list *list = lists; list < lists + list_count; list++) {
        struct covers own = enter_in_list(list, progress, name, &next);
        covers.of_folder = own.of_folder ? own.of_folder : covers.of_folder;
        covers.of_file = own.of_file ? own.of_file : covers.of_file;
    }
    *progress = next;
    return covers;
}

struct covers patterns_follow(struct progress *progress, const char *path, const char **rest) {
    struct covers covers = {0};
    for (*rest = path; **rest && !covers.of_folder;) {
        char name[PATH_MAX];
        size_t length = strcspn(*rest + 1, "/");
        *(char *)mempcpy(name, *rest + 1, length) = '\0';
        *rest += 1 + length;
        covers = patterns_enter(progress, name);
    }
    if (**rest) {
        covers.of_file = covers.of_folder;
    }
    return covers;
}

bool progress_is_same(const struct progress *first, const struct progress *second) {
    return memcmp(first, second, sizeof *first) == 0;
}
