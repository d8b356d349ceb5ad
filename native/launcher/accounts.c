#include "launcher/accounts.h"

#include "launcher/users.h"
#include "lib/confine/fail.h"
#include "lib/mounts/paths.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NO_HOME "/nonexistent"
#define NO_LOGIN "/usr/sbin/nologin"
#define PLAIN_SHELL "/bin/sh"

enum {
    NOBODY = 65534,
    MADE_UP_NAME_SIZE = 16
};

struct account {
    const char *name;
    struct identity ids;
    const char *home;
    const char *shell;
    bool is_made_up; /* The host has no account with its UID. */
};

/* The first is the user that the workload starts as. */
struct accounts {
    uint32_t count;
    struct account list[MAX_IDENTITIES];
};

/* An image's IDs mean other accounts than the same IDs of the host. */
static bool has_hosts_accounts(const struct plan *source) {
    const struct plan_mount *root = plan_mount_at(source, "/");
    return !source->container.is_set && !(root && root->type == MOUNT_IMAGE);
}

/* For a user or a group that has none. */
static const char *make_up_name(uint32_t id, bool is_first, const char *name_of_nobody) {
    if (id == 0) {
        return "root";
    }
    if (id == NOBODY) {
        return name_of_nobody;
    }
    if (is_first) {
        return "user";
    }
    char name[MADE_UP_NAME_SIZE];
    (void)snprintf(name, sizeof name, "user%u", id);
    return must_copy(name);
}

/* Whether a mount holds the path, or a part of it such as a home's .ssh. */
static bool is_mounted(const struct plan *source, const char *path) {
    for (size_t i = 0; i < source->mount_count; i++) {
        const struct plan_mount *mount = &source->mounts[i];
        bool is_dot_file =
            path_is_within(mount->path, path) && strncmp(mount->path + strlen(path), "/.", 2) == 0;
        bool shows_files = mount->type != MOUNT_HIDDEN && !mount_guards_passages(mount);
        if (shows_files && (path_is_within(path, mount->path) || is_dot_file)) {
            return true;
        }
    }
    return false;
}

static bool owns_its_home(const struct account *account) {
    struct stat status;
    return stat(account->home, &status) == 0 && status.st_uid == account->ids.uid;
}

/* The host lists in /etc/shells those that are meant for ordinary logins. */
static bool is_login_shell(const char *shell) {
    const char *listed;
    while ((listed = getusershell()) && strcmp(listed, shell) != 0) {
    }
    endusershell();
    return listed != NULL;
}

/* The policy's HOME, if a line of /etc/passwd can hold it. */
static const char *home_variable(const struct plan *source) {
    for (size_t i = 0; i < source->environment_count; i++) {
        const char *variable = source->environment[i];
        if (strncmp(variable, "HOME=/", strlen("HOME=/")) == 0 && !strpbrk(variable, ":\n")) {
            return variable + strlen("HOME=");
        }
    }
    return "/tmp";
}

/*
 * Java, ssh and others take their home and shell from /etc/passwd, and would fail with ones that
 * the sandbox does not show. An account that cannot log in on the host never gains a shell here.
 */
static void suit_to_sandbox(struct account *first, const struct plan *source) {
    bool is_caller = source->identities.count == 0 || !source->users[0].text[0];
    if (is_caller || (!is_mounted(source, first->home) && owns_its_home(first))) {
        first->home = home_variable(source);
    }
    if (!is_mounted(source, first->shell) && is_login_shell(first->shell)) {
        first->shell = PLAIN_SHELL;
    }
}

static struct account describe(const struct plan *source, uint32_t index, struct identity ids) {
    const struct passwd *entry =
        has_hosts_accounts(source) ? host_find_user(source->users[index].name, ids.uid) : NULL;
    bool is_first = index == 0;
    if (!entry) {
        return (struct account){
            .name = make_up_name(ids.uid, is_first, "nobody"),
            .ids = ids,
            .home = is_first ? home_variable(source) : NO_HOME,
            .shell = is_first ? PLAIN_SHELL : NO_LOGIN,
            .is_made_up = true,
        };
    }
    struct account account = {
        .name = must_copy(entry->pw_name),
        .ids = ids,
        .home = must_copy(entry->pw_dir ? entry->pw_dir : NO_HOME),
        .shell = must_copy(entry->pw_shell ? entry->pw_shell : NO_LOGIN),
    };
    if (is_first) {
        suit_to_sandbox(&account, source);
    }
    return account;
}

/* Both views ask, and the host's files are read once. */
static const struct accounts *listed_accounts(const struct plan *source) {
    static struct accounts listed;
    if (listed.count > 0) {
        return &listed;
    }
    struct identities caller = {1, {{geteuid(), getegid()}}};
    const struct identities *identities = source->identities.count ? &source->identities : &caller;
    for (; listed.count < identities->count; listed.count++) {
        listed.list[listed.count] = describe(source, listed.count, identities->list[listed.count]);
    }
    return &listed;
}

/* Whether one of the first `count` accounts has this user or group. */
static bool has_id(const struct accounts *listed, uint32_t count, bool group, uint32_t id) {
    for (uint32_t i = 0; i < count; i++) {
        if ((group ? listed->list[i].ids.gid : listed->list[i].ids.uid) == id) {
            return true;
        }
    }
    return false;
}

/* A user may be listed once for each of its groups. Two names may share a UID, as on the host. */
static bool is_repeated(const struct accounts *listed, uint32_t index) {
    const struct account *account = &listed->list[index];
    for (uint32_t i = 0; i < index; i++) {
        const struct account *earlier = &listed->list[i];
        if (earlier->ids.uid == account->ids.uid &&
            (account->is_made_up || strcmp(earlier->name, account->name) == 0)) {
            return true;
        }
    }
    return false;
}

/* Root and nobody are always there, because files appear to be theirs. */
void accounts_write_passwd(FILE *view, const struct plan *source) {
    const struct accounts *listed = listed_accounts(source);
    if (!has_id(listed, listed->count, false, 0)) {
        (void)fputs("root:x:0:0::/root:" NO_LOGIN "\n", view);
    }
    for (uint32_t i = 0; i < listed->count; i++) {
        const struct account *account = &listed->list[i];
        if (!is_repeated(listed, i)) {
            (void)fprintf(view, "%s:x:%u:%u::%s:%s\n", account->name, account->ids.uid,
                          account->ids.gid, account->home, account->shell);
        }
    }
    if (!has_id(listed, listed->count, false, NOBODY)) {
        (void)fputs("nobody:x:65534:65534::" NO_HOME ":" NO_LOGIN "\n", view);
    }
}

static bool is_member(const struct group *entry, const char *name) {
    for (char **member = entry->gr_mem; *member; member++) {
        if (strcmp(*member, name) == 0) {
            return true;
        }
    }
    return false;
}

/* Of the host's members, only the listed users are named. */
static void write_hosts_group(FILE *view, const struct group *entry,
                              const struct accounts *listed) {
    (void)fprintf(view, "%s:x:%u:", entry->gr_name, entry->gr_gid);
    const char *separator = "";
    for (uint32_t i = 0; i < listed->count; i++) {
        const struct account *account = &listed->list[i];
        if (!account->is_made_up && !is_repeated(listed, i) && is_member(entry, account->name)) {
            (void)fprintf(view, "%s%s", separator, account->name);
            separator = ",";
        }
    }
    (void)fputs("\n", view);
}

void accounts_write_group(FILE *view, const struct plan *source) {
    const struct accounts *listed = listed_accounts(source);
    if (!has_id(listed, listed->count, true, 0)) {
        (void)fputs("root:x:0:\n", view);
    }
    for (uint32_t i = 0; i < listed->count; i++) {
        uint32_t gid = listed->list[i].ids.gid;
        if (has_id(listed, i, true, gid)) {
            continue;
        }
        const struct group *entry = has_hosts_accounts(source) ? host_find_group(gid) : NULL;
        if (entry) {
            write_hosts_group(view, entry, listed);
        } else {
            (void)fprintf(view, "%s:x:%u:\n", make_up_name(gid, i == 0, "nogroup"), gid);
        }
    }
    if (!has_id(listed, listed->count, true, NOBODY)) {
        (void)fputs("nogroup:x:65534:\n", view);
    }
}
