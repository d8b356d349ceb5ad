#include "launcher/users.h"

#include "lib/confine/fail.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct passwd *host_find_user(const char *name, uid_t uid) {
    FILE *file = fopen("/etc/passwd", "re");
    const struct passwd *entry = NULL;
    while (file && (entry = fgetpwent(file))) {
        bool is_wanted = name ? strcmp(entry->pw_name, name) == 0 : entry->pw_uid == uid;
        if (is_wanted) {
            break;
        }
    }
    if (file) {
        (void)fclose(file);
    }
    return entry;
}

const struct group *host_find_group(gid_t gid) {
    FILE *file = fopen("/etc/group", "re");
    const struct group *entry = NULL;
    while (file && (entry = fgetgrent(file)) && entry->gr_gid != gid) {
    }
    if (file) {
        (void)fclose(file);
    }
    return entry;
}

static struct identity resolve_numbers(const char *text) {
    char *end;
    uid_t uid = (uid_t)strtoul(text, &end, 10);
    if (*end == ':') {
        return (struct identity){uid, (gid_t)strtoul(end + 1, NULL, 10)};
    }
    const struct passwd *entry = host_find_user(NULL, uid);
    return (struct identity){uid, entry ? entry->pw_gid : uid};
}

static struct identity resolve_name(const struct plan_user *user) {
    const struct passwd *entry = host_find_user(user->text, 0);
    if (!entry) {
        fail("create the user, or write it as UID:GID",
             "this host's /etc/passwd has no user \"%s\" (%s)", user->text, user->origin);
    }
    return (struct identity){entry->pw_uid, entry->pw_gid};
}

struct identity user_identity(const struct plan_user *user) {
    if (!user->text[0]) {
        return (struct identity){geteuid(), getegid()};
    }
    return isdigit((unsigned char)user->text[0]) ? resolve_numbers(user->text) : resolve_name(user);
}

void users_resolve(struct plan *source) {
    for (uint32_t i = 0; i < source->identities.count; i++) {
        struct plan_user *user = &source->users[i];
        source->identities.list[i] = user_identity(user);
        if (user->text[0] && !isdigit((unsigned char)user->text[0])) {
            user->name = user->text;
        }
    }
}
