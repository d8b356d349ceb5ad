#include "command/cache.h"

#include "command/key.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT "LSCACHE3"

enum {
    MAX_ENTRY_SIZE = 1 << 20,
    NAME_DIGEST_SIZE = 20,
};

struct header {
    struct blake2b_digest tag;
    struct blake2b_digest fingerprint;
};

/* The place in the cache that one request leads to. */
struct slot {
    struct run_request request;
    struct blake2b_key key;
    char folder[PATH_MAX];
    char name[64];
};

/*
 * The starts of the variables that can change a plan. They say where the home directory and the
 * cache of images are, which version of a toolchain a preset takes, which modules Python loads, and
 * how it decodes paths.
 */
static const char *const telling_variables[] = {
    "HOME=", "PATH=", "LITESHIELD_IMAGE_CACHE=", "CACHE_DIRECTORY=", "XDG_CACHE_HOME=", "PYTHON",
    "LANG=", "LC_",
};

static bool find_folder(char folder[PATH_MAX]) {
    const char *base = getenv("XDG_CACHE_HOME");
    const char *way = "";
    if (!base || base[0] != '/') {
        base = getenv("HOME");
        way = "/.cache";
    }
    return base && base[0] == '/' &&
           snprintf(folder, PATH_MAX, "%s%s/liteshield", base, way) < PATH_MAX;
}

static bool is_telling(const char *variable) {
    for (size_t i = 0; i < sizeof telling_variables / sizeof *telling_variables; i++) {
        if (strncmp(variable, telling_variables[i], strlen(telling_variables[i])) == 0) {
            return true;
        }
    }
    return false;
}

static int compare_variables(const void *one, const void *other) {
    return strcmp(*(char *const *)one, *(char *const *)other);
}

/* Sorted, because shells and Python each pass an environment on in an order of their own. */
static void describe_environment(struct buffer *subject) {
    char **found = must_allocate(1, sizeof *found);
    size_t count = 0;
    for (char **variable = environ; *variable; variable++) {
        if (is_telling(*variable)) {
            found = must_grow(found, count, sizeof *found);
            found[count++] = *variable;
        }
    }
    qsort(found, count, sizeof *found, compare_variables);
    for (size_t i = 0; i < count; i++) {
        buffer_add_text(subject, found[i]);
    }
    free(found);
}

static bool describe_caller(struct buffer *subject) {
    char directory[PATH_MAX];
    if (!getcwd(directory, sizeof directory)) {
        return false;
    }
    buffer_add_text(subject, directory);
    const uint32_t ids[] = {geteuid(), getegid()};
    buffer_add(subject, ids, sizeof ids);
    describe_environment(subject);
    return true;
}

static bool name_slot(struct slot *slot, const char *own_path) {
    struct buffer subject = slot->request.shape;
    buffer_add_text(&subject, own_path);
    if (!describe_caller(&subject)) {
        return false;
    }
    struct blake2b_digest digest = blake2b(&slot->key, FORMAT "name", subject.bytes, subject.size);
    char digits[2 * NAME_DIGEST_SIZE + 1];
    for (size_t i = 0; i < NAME_DIGEST_SIZE; i++) {
        (void)snprintf(digits + 2 * i, sizeof digits - 2 * i, "%02x", digest.bytes[i]);
    }
    (void)snprintf(slot->name, sizeof slot->name, "%s.lsplan", digits);
    return true;
}

static bool find_slot(struct slot *slot, const char *own_path, char **arguments,
                      bool (*get_key)(struct blake2b_key *key)) {
    const char *off_switch = getenv("LITESHIELD_NO_CACHE");
    return !(off_switch && *off_switch) && request_parse(arguments, &slot->request) &&
           find_folder(slot->folder) && get_key(&slot->key) && name_slot(slot, own_path);
}

static struct blake2b_digest hash_in_slot(const struct slot *slot, const char *purpose,
                                          const void *data, size_t size) {
    struct buffer subject = {0};
    buffer_add_text(&subject, slot->name);
    buffer_add(&subject, data, size);
    return blake2b(&slot->key, purpose, subject.bytes, subject.size);
}

static struct blake2b_digest tag_of(const struct slot *slot, struct buffer entry) {
    size_t start = offsetof(struct header, fingerprint);
    return hash_in_slot(slot, FORMAT "tag", entry.bytes + start, entry.size - start);
}

static struct blake2b_digest fingerprint_of(const struct slot *slot, struct buffer files) {
    return hash_in_slot(slot, FORMAT "file", files.bytes, files.size);
}

/* Its time does not tell where they differ. */
static bool digests_match(struct blake2b_digest one, struct blake2b_digest other) {
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < sizeof one.bytes; i++) {
        difference |= one.bytes[i] ^ other.bytes[i];
    }
    return difference == 0;
}

static bool read_entry(const struct slot *slot, struct buffer *entry) {
    struct stat status;
    AUTO_CLOSE int folder = open(slot->folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (folder < 0 || fstat(folder, &status) < 0 || status.st_uid != geteuid() ||
        status.st_mode & (S_IRWXG | S_IRWXO)) {
        return false;
    }
    AUTO_CLOSE int fd = openat(folder, slot->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           buffer_read(entry, fd, MAX_ENTRY_SIZE);
}

bool cache_find(const char *own_path, char **arguments, struct filled_template *found) {
    struct slot slot;
    struct buffer entry = {0};
    struct header header;
    if (!find_slot(&slot, own_path, arguments, key_read) || !read_entry(&slot, &entry) ||
        entry.size < sizeof header) {
        return false;
    }
    memcpy(&header, entry.bytes, sizeof header);
    struct record_reader template = {entry.bytes + sizeof header, entry.size - sizeof header};
    return digests_match(header.tag, tag_of(&slot, entry)) &&
           template_fill(template, &slot.request, found) &&
           digests_match(header.fingerprint, fingerprint_of(&slot, found->files));
}

static bool is_same(struct buffer made, struct field given) {
    return made.size == given.size &&
           (made.size == 0 || memcmp(made.bytes, given.bytes, made.size) == 0);
}

static bool write_entry(const struct slot *slot, struct field template, struct buffer files,
                        int output) {
    struct header header = {.fingerprint = fingerprint_of(slot, files)};
    struct buffer entry = {0};
    buffer_add(&entry, &header, sizeof header);
    buffer_add(&entry, template.bytes, template.size);
    header.tag = tag_of(slot, entry);
    memcpy(entry.bytes, &header, sizeof header);
    struct buffer place = {0};
    buffer_add_text(&place, slot->folder);
    buffer_add_text(&place, slot->name);
    return entry.size <= MAX_ENTRY_SIZE && buffer_write(&place, output) &&
           buffer_write(&entry, output);
}

bool cache_sign(const char *own_path, char **arguments, int input, int output) {
    struct slot slot;
    struct buffer given = {0};
    struct field fields[MAX_FIELDS];
    if (!find_slot(&slot, own_path, arguments, key_read_or_make) ||
        !buffer_read(&given, input, SIZE_MAX) ||
        take_record(&(struct record_reader){given.bytes, given.size}, fields) != 3) {
        return false;
    }
    struct field template = fields[0];
    struct filled_template hit;
    return template_fill((struct record_reader){template.bytes, template.size}, &slot.request,
                         &hit) &&
           is_same(hit.files, fields[1]) && is_same(hit.plan, fields[2]) &&
           write_entry(&slot, template, hit.files, output);
}
