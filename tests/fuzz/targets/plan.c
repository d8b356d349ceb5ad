/*
 * The input is a plan file. It is either refused through `fail`, or gives a plan that can be asked
 * everything. A plan that is accepted is also applied to itself as a live update.
 */
#include "../harness/harness.h"

#include "lib/confine/fail.h"
#include "lib/service/live.h"
#include "lib/service/service.h"

#include <sanitizer/allocator_interface.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAGIC_SIZE = 8,
    MAX_BLOCKS = 8192,
    MAX_PLACES = 4096,
};

static jmp_buf refusal;
static int control_block_fd;

/* A plan lasts as long as its process, so nothing in the product frees one. */
static _Thread_local bool notes_blocks;
static void *blocks[MAX_BLOCKS];
static size_t block_count;

static void note_block(const volatile void *block, size_t size) {
    (void)size;
    if (notes_blocks && block_count < MAX_BLOCKS) {
        blocks[block_count++] = (void *)block;
    }
}

static void ignore_release(const volatile void *block) {
    (void)block;
}

static void return_from_failure(void) {
    longjmp(refusal, 1);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    on_failure = return_from_failure;
    __sanitizer_install_malloc_and_free_hooks(note_block, ignore_release);
    control_block_fd = (int)need(memfd_create("control_block", 0), "create the control block");
    need(ftruncate(control_block_fd, (off_t)CONTROL_BLOCK_SLOTS * CONTROL_BLOCK_SLOT_SIZE),
         "size the control block");
    static struct plan managed;
    managed.manager.control_block_fd = control_block_fd;
    plan = &managed;
    live_setup();
    return 0;
}

static void ask_about(const struct plan *read) {
    expect(!read->command[read->command_count] && !read->environment[read->environment_count],
           "the command and the environment end");
    for (size_t i = 0; i < read->mount_count; i++) {
        const struct plan_mount *mount = &read->mounts[i];
        expect(plan_mount_at(read, mount->path) && plan_has_mount(read, mount->type),
               "each mount is found");
        expect(!mount->plugin || !mount->plugin->arguments[mount->plugin->argument_count],
               "a plugin's arguments end");
        plan_pinned_path(read, mount->data);
    }
    for (uint32_t syscall = 0; syscall < SYSCALL_LIMIT; syscall += 73) {
        expect(!plan_refusal_of(read, syscall) ==
                   !(plan_verdict_of(read, syscall) & VERDICT_REFUSED),
               "a verdict agrees with the refusals");
    }
    expect(!plan_refusal_of(read, SYSCALL_LIMIT), "no refusal covers a number beyond its bitmap");
    expect(!(plan_switches(read) || plan_uses_stack(read) || plan_dials_unix_sockets(read)) ||
               plan_needs_net(read),
           "whatever uses net starts it");
    expect(!plan_has_writable_volume(read) || plan_lets_fs_finish(read), "volumes get closed");
    plan_has_writable_mount(read);
}

static void update_live(const struct plan *read, const uint8_t *data, uint32_t size) {
    need(pwrite(control_block_fd, &size, sizeof size, CONTROL_BLOCK_SLOT_SIZE),
         "write to the control block");
    need(pwrite(control_block_fd, data, size, CONTROL_BLOCK_SLOT_SIZE + sizeof size),
         "write to the control block");
    plan = read;
    const struct plan *next = live_next_plan();
    for (size_t i = 0; i < read->mount_count; i++) {
        expect(read->mounts[i].writable || !next->mounts[i].writable, "no mount becomes writable");
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct plan read;
    notes_blocks = true;
    if (setjmp(refusal) == 0) {
        plan_parse(memcpy(must_allocate(size, 1), data, size), size, &read);
        ask_about(&read);
        update_live(&read, data, (uint32_t)size);
    }
    notes_blocks = false;
    allocate_from(NULL, 0);
    while (block_count > 0) {
        free(blocks[--block_count]);
    }
    return 0;
}

struct place {
    size_t start;
    size_t size;
};

/* Lists the whole fields, each with its length and its NUL, or else the whole records. */
static size_t find_places(const uint8_t *data, size_t size, bool of_fields, struct place *places) {
    struct input input = {data, size};
    input_part(&input, MAGIC_SIZE);
    size_t count = 0;
    while (input.left > 0 && count < MAX_PLACES) {
        size_t record = size - input.left;
        for (uint64_t fields = input_number(&input, 4); fields > 0; fields--) {
            size_t field = size - input.left;
            size_t wanted = input_number(&input, 4) + 1;
            if (input_part(&input, wanted).left < wanted || count == MAX_PLACES) {
                return count;
            }
            if (of_fields) {
                places[count++] = (struct place){field, size - input.left - field};
            }
        }
        if (!of_fields) {
            places[count++] = (struct place){record, size - input.left - record};
        }
    }
    return count;
}

static size_t mutate_field(uint8_t *data, size_t size, size_t most, struct place field) {
    uint8_t *text = data + field.start + 4;
    size_t rest = size - (field.start + field.size - 1); /* from its NUL on */
    size_t room = most - rest - (field.start + 4);
    memmove(data + most - rest, data + size - rest, rest);
    uint32_t length = room ? (uint32_t)LLVMFuzzerMutate(text, field.size - 5, room) : 0;
    memcpy(data + field.start, &length, sizeof length);
    memmove(text + length, data + most - rest, rest);
    return field.start + 4 + length + rest;
}

static size_t repeat_record(uint8_t *data, size_t size, size_t most, struct place record,
                            unsigned times) {
    for (; times > 0 && record.size <= most - size; times--, size += record.size) {
        memcpy(data + size, data + record.start, record.size);
    }
    return size;
}

static size_t remove_record(uint8_t *data, size_t size, struct place record) {
    size_t end = record.start + record.size;
    memmove(data + record.start, data + end, size - end);
    return size - record.size;
}

/* Most changes to bytes break the framing, so these mostly keep it. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    static struct place places[MAX_PLACES];
    int choice = rand_r(&seed) % 16;
    size_t count = find_places(data, size, choice > 3, places);
    if (choice < 2 || count == 0 || size > most) {
        return LLVMFuzzerMutate(data, size, most);
    }
    struct place place = places[(size_t)rand_r(&seed) % count];
    if (choice == 2) {
        return repeat_record(data, size, most, place, 1U << rand_r(&seed) % 8);
    }
    return choice == 3 ? remove_record(data, size, place) : mutate_field(data, size, most, place);
}
