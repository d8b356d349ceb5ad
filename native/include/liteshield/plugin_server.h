/* The plugin's side of the channel. Include plugin.h, not this. */
#pragma once

#include "plugin_channel.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LITESHIELD_FUTEX_WAIT = 0,
    LITESHIELD_FUTEX_WAKE = 1,
};

static struct liteshield_channel *liteshield_own_channel;

static void liteshield_note_refused_call(int number, siginfo_t *information, void *context) {
    (void)context;
    liteshield_own_channel->refused_call = (uint32_t)information->si_syscall + 1;
    _exit(128 + number);
}

/* Before main, so that LiteShield can name an undeclared call in the plugin's own set-up too. */
__attribute__((constructor)) static void liteshield_attach(void) {
    void *mapped = mmap(NULL, sizeof *liteshield_own_channel, PROT_READ | PROT_WRITE, MAP_SHARED,
                        LITESHIELD_CHANNEL_FD, 0);
    if (mapped != MAP_FAILED) {
        liteshield_own_channel = (struct liteshield_channel *)mapped;
        struct sigaction action;
        memset(&action, 0, sizeof action);
        action.sa_sigaction = liteshield_note_refused_call;
        action.sa_flags = SA_SIGINFO;
        sigaction(SIGSYS, &action, NULL);
    }
}

static inline void liteshield_pass_turn(struct liteshield_channel *channel) {
    __atomic_store_n(&channel->turn, LITESHIELD_TURN_SERVICE, __ATOMIC_RELEASE);
    syscall(SYS_futex, &channel->turn, LITESHIELD_FUTEX_WAKE, 1);
    uint64_t start = __builtin_ia32_rdtsc();
    while (__atomic_load_n(&channel->turn, __ATOMIC_ACQUIRE) != LITESHIELD_TURN_PLUGIN) {
        if (__builtin_ia32_rdtsc() - start < channel->spin_ticks) {
            __builtin_ia32_pause();
        } else {
            syscall(SYS_futex, &channel->turn, LITESHIELD_FUTEX_WAIT, LITESHIELD_TURN_SERVICE,
                    NULL);
        }
    }
}

static inline long liteshield_look_up(const struct liteshield_backend *backend,
                                      struct liteshield_channel *channel) {
    struct liteshield_reply *reply = &channel->reply;
    int error = backend->lookup(channel->request.node, channel->request.name, &reply->node);
    return error ? error : backend->stat(reply->node, &reply->status);
}

static inline long liteshield_list(const struct liteshield_backend *backend,
                                   struct liteshield_channel *channel) {
    uint64_t position = channel->request.offset;
    uint64_t count = 0;
    for (; count < channel->request.size; count++) {
        struct liteshield_entry *entry = &channel->entries[count];
        memset(entry, 0, sizeof *entry);
        int result = backend->list(channel->request.node, position, entry);
        if (result <= 0) {
            return count ? (long)count : result;
        }
        position = entry->next;
    }
    return (long)count;
}

#define LITESHIELD_CALL(function, ...)                                                             \
    (backend->function ? backend->function(__VA_ARGS__) : -EOPNOTSUPP)

static inline long liteshield_answer(const struct liteshield_backend *backend,
                                     struct liteshield_channel *channel) {
    const struct liteshield_request *request = &channel->request;
    liteshield_node node = request->node;
    const char *name = request->name;
    switch (request->operation) {
    case LITESHIELD_STAT:
        return backend->stat(node, &channel->reply.status);
    case LITESHIELD_LOOKUP:
        return liteshield_look_up(backend, channel);
    case LITESHIELD_LIST:
        return backend->list ? liteshield_list(backend, channel) : -EOPNOTSUPP;
    case LITESHIELD_READ:
        return LITESHIELD_CALL(read, node, channel->data, request->size, request->offset);
    case LITESHIELD_MEASURE:
        memset(&channel->space, 0, sizeof channel->space);
        return backend->measure ? backend->measure(&channel->space) : 0;
    case LITESHIELD_GET_ATTRIBUTE:
        return LITESHIELD_CALL(get_attribute, node, name, channel->data, request->size);
    case LITESHIELD_LIST_ATTRIBUTES:
        return LITESHIELD_CALL(list_attributes, node, channel->data, request->size);
    case LITESHIELD_WRITE:
        return LITESHIELD_CALL(write, node, channel->data, request->size, request->offset);
    case LITESHIELD_CHANGE:
        return LITESHIELD_CALL(change, node, request->flags, &request->status);
    case LITESHIELD_ALLOCATE:
        return LITESHIELD_CALL(allocate, node, (int)request->flags, request->offset, request->size);
    case LITESHIELD_SYNC:
        return LITESHIELD_CALL(sync, node);
    case LITESHIELD_CREATE:
        return LITESHIELD_CALL(create, node, *name ? name : NULL, &request->status,
                               request->size ? channel->data : NULL, &channel->reply.node);
    case LITESHIELD_LINK:
        return LITESHIELD_CALL(link, node, name, request->other);
    case LITESHIELD_REMOVE:
        return LITESHIELD_CALL(remove, node, name);
    case LITESHIELD_RENAME:
        return LITESHIELD_CALL(rename, node, name, request->other, request->new_name,
                               (int)request->flags);
    case LITESHIELD_DISCARD:
        if (backend->discard) {
            backend->discard(node);
        }
        return 0;
    case LITESHIELD_SET_ATTRIBUTE:
        return LITESHIELD_CALL(set_attribute, node, name, channel->data, request->size);
    case LITESHIELD_REMOVE_ATTRIBUTE:
        return LITESHIELD_CALL(remove_attribute, node, name);
    default:
        return -EOPNOTSUPP;
    }
}

#undef LITESHIELD_CALL

static inline void liteshield_serve(const struct liteshield_backend *backend) {
    struct liteshield_channel *channel = liteshield_own_channel;
    if (!channel) {
        (void)fputs("This is a LiteShield plugin. Name it in a mount of `type: plugin`.\n", stderr);
        exit(2);
    }
    channel->plugin_version = LITESHIELD_PLUGIN_VERSION;
    for (liteshield_pass_turn(channel); channel->request.operation != LITESHIELD_FINISH;
         liteshield_pass_turn(channel)) {
        memset(&channel->reply, 0, sizeof channel->reply);
        channel->reply.result = liteshield_answer(backend, channel);
    }
}
