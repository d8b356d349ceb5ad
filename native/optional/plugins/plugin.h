/* The plugin backend's parts. Functions return 0, a count or -errno. */
#pragma once

#include "fs/plugins.h"
#include "fs/stand_ins.h"
#include "lib/service/plugin_links.h"

#include <pthread.h>
#include <semaphore.h>

enum {
    CHUNK_SIZE = LITESHIELD_DATA_SIZE,
    MAX_MAPPED_FILES = 4096,
};

struct plugin {
    const struct plugin_link *link;
    const struct mount *mount;
    sem_t work; /* posted whenever its thread may have something to do */
    pthread_cond_t released;
    _Atomic uint64_t answer_count; /* tells the thread that ends the service of progress */
    struct plugin_file *untidy;
    struct plugin_file *mapped[MAX_MAPPED_FILES];
    size_t mapped_count;
    bool is_claimed;
    bool is_ending;
    bool has_lost_stores;
    char in_memory[CHUNK_SIZE]; /* These two are its claimant's. */
    char in_plugin[CHUNK_SIZE];
};

extern struct plugin plugins[MAX_PLUGINS];
extern size_t plugin_count;
extern const struct backend plugin_backend;

/* ---- claims.c ---- */

/* Waits until the plugin is this thread's. What was read about its files before may be stale. */
void claim_plugin(struct plugin *plugin);

/* ---- channel.c: one function for each exchange. What they return has been checked. ---- */

void channel_greet(struct plugin *plugin);
void channel_ask_to_finish(struct plugin *plugin);
void channel_await_exit(const struct plugin *plugin);

/* For an operation whose answer is only 0 or an error. */
int channel_order(struct plugin *plugin, const struct liteshield_request *request);

int channel_stat(struct plugin *plugin, liteshield_node node, struct file_status *status);
int channel_look_up(struct plugin *plugin, const struct liteshield_request *request,
                    struct file_status *status);
int channel_create(struct plugin *plugin, struct liteshield_request *request, const char *target,
                   liteshield_node *created);
int channel_measure(struct plugin *plugin, struct liteshield_space *space);

/* These move at most `request->size` bytes, which fit the channel. */
long channel_fetch(struct plugin *plugin, const struct liteshield_request *request, void *bytes);
long channel_send(struct plugin *plugin, const struct liteshield_request *request,
                  const void *bytes);

long channel_read(struct plugin *plugin, liteshield_node node, void *bytes, size_t size,
                  uint64_t offset);
long channel_write(struct plugin *plugin, liteshield_node node, const void *bytes, size_t size,
                   uint64_t offset);

/* Returns how many entries there are. The second takes each in turn, given the position before. */
long channel_list(struct plugin *plugin, liteshield_node directory, uint64_t position, size_t most);
struct liteshield_entry channel_take_entry(struct plugin *plugin, size_t index, uint64_t position);

/* Ends the sandbox. */
_Noreturn void channel_reject(const struct plugin *plugin, const char *what);

/* ---- files.c: the nodes that are open or mapped, or may have to be discarded ---- */

struct plugin_file {
    struct plugin *plugin; /* NULL if the entry is free */
    liteshield_node node;
    uint32_t handles;
    struct stand_in stand_in;
    bool may_be_unlinked;
    bool may_be_linked; /* although it has no name */
    bool is_untidy;
    struct plugin_file *next_untidy;
    struct plugin_file *next;
};

struct plugin_file *files_find(const struct plugin *plugin, liteshield_node node);
struct plugin_file *files_of(const struct handle *handle);

/* NULL if the table is full. Unless it gets a handle, it is tidied away after this request. */
struct plugin_file *files_add(struct plugin *plugin, liteshield_node node);
void files_attach(struct plugin_file *file, struct handle *handle);

/* Neither talks to the plugin: files_tidy does, later. */
void files_release(struct plugin_file *file);
void files_tidy_later(struct plugin_file *file);

void files_tidy(struct plugin *plugin);
void files_release_all(struct plugin *plugin);

/* ---- mappings.c ---- */

int mappings_load(struct plugin_file *file);

/* Gives the plugin what the guest has stored through mappings. The file may be NULL. */
int mappings_write_back(struct plugin_file *file);
int mappings_write_back_all(struct plugin *plugin);

/* Brings a mapped file's size and that range up to date, after the plugin has changed them. */
int mappings_refresh(struct plugin_file *file, uint64_t offset, uint64_t end);

void mappings_drop(struct plugin_file *file);
void mappings_drop_if_unused(struct plugin_file *file);

/* ---- names.c ---- */

/* The status of what the first `length` bytes of the place's path name. */
int names_walk(const struct place *place, size_t length, struct file_status *status);

/* Makes a file at the place, or a nameless one in the directory that is there. */
int names_make(const struct place *place, mode_t mode, const char *target, liteshield_node *made);

int plugin_make_directory(const struct place *place, mode_t mode);
int plugin_make_node(const struct place *place, mode_t mode);
int plugin_make_symlink(const struct place *place, const char *target);
int plugin_link(const struct place *existing, const struct place *place);
int plugin_remove(const struct place *place, bool directory);
int plugin_rename(const struct place *from, const struct place *to, unsigned flags);

/* ---- attributes.c ---- */

int plugin_change_mode(const struct place *place, mode_t mode);
int plugin_change_owner(const struct place *place, uid_t user, gid_t group);
int plugin_set_times(const struct place *place, const struct timespec times[2]);
long plugin_get_attribute(const struct place *place, const char *name, void *value, size_t size);
long plugin_list_attributes(const struct place *place, char *names, size_t size);
int plugin_set_attribute(const struct place *place, const char *name, const void *value,
                         size_t size, int flags);
int plugin_remove_attribute(const struct place *place, const char *name);
