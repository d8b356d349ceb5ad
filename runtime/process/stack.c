/*
 * The program's start-up stack. The runtime was executed with the program's own arguments and
 * environment, so their strings stay where the kernel put them, and /proc shows them.
 */
#include "process/image.h"

#include "process/credentials.h"
#include "text.h"

static uint64_t push_text(char **top, const char *text) {
    size_t size = strlen(text) + 1;
    *top -= size;
    return (uint64_t)memcpy(*top, text, size);
}

static uint64_t for_program(const Elf64_auxv_t *entry, const struct loaded_image *image,
                            uint64_t path) {
    switch (entry->a_type) {
    case AT_PHDR:
        return image->headers;
    case AT_PHNUM:
        return image->header_count;
    case AT_BASE:
        return image->interpreter_base;
    case AT_ENTRY:
        return image->entry;
    case AT_UID:
        return current_credentials()->user.real;
    case AT_EUID:
        return current_credentials()->user.effective;
    case AT_GID:
        return current_credentials()->group.real;
    case AT_EGID:
        return current_credentials()->group.effective;
    case AT_EXECFN:
        return path;
    default:
        return entry->a_un.a_val;
    }
}

uintptr_t stack_build(const struct start_stack *stack, const struct script_prefix *prefix,
                      const struct loaded_image *image) {
    char *top = (char *)stack->bottom;
    uint64_t path = push_text(&top, current_process()->record->program_path);
    uint64_t words[sizeof prefix->words / sizeof *prefix->words];
    for (size_t i = 0; i < prefix->count; i++) {
        words[i] = push_text(&top, prefix->words[i]);
    }
    size_t auxiliary_count = stack_auxiliary_count(stack);
    /* The arguments that stay, and the environment, with the null pointer after each. */
    const char **kept = stack->arguments + (prefix->count > 0);
    size_t kept_count = (size_t)((const char **)stack->auxiliary - kept);
    size_t total = 1 + prefix->count + kept_count + 2 * auxiliary_count;
    uint64_t *bottom = (uint64_t *)(((uintptr_t)top - total * sizeof *bottom) & ~(uintptr_t)15);

    uint64_t *next = bottom;
    *next++ = stack->argument_count + prefix->count - (prefix->count > 0);
    next = (uint64_t *)memcpy(next, words, prefix->count * sizeof *next) + prefix->count;
    next = (uint64_t *)memcpy(next, kept, kept_count * sizeof *next) + kept_count;
    for (size_t i = 0; i < auxiliary_count; i++) {
        *next++ = stack->auxiliary[i].a_type;
        *next++ = for_program(&stack->auxiliary[i], image, path);
    }
    return (uintptr_t)bottom;
}
