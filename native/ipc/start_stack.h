/* The first steps of a program that has neither a loader nor a C library. */
#pragma once

#include <elf.h>
#include <stdatomic.h>
#include <stddef.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern const Elf64_Dyn _DYNAMIC[] __attribute__((visibility("hidden")));
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
// NOLINTEND(bugprone-reserved-identifier)

/* It is position-independent, and all its relocations are relative. */
static inline void relocate_self(void) {
    uintptr_t base = (uintptr_t)__ehdr_start;
    const Elf64_Rela *relocations = NULL;
    size_t size = 0;
    for (const Elf64_Dyn *entry = _DYNAMIC; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_RELA) {
            relocations = (const Elf64_Rela *)(base + entry->d_un.d_ptr);
        } else if (entry->d_tag == DT_RELASZ) {
            size = entry->d_un.d_val;
        }
    }
    for (size_t i = 0; relocations && i < size / sizeof *relocations; i++) {
        *(uintptr_t *)(base + relocations[i].r_offset) = base + (uintptr_t)relocations[i].r_addend;
    }
    atomic_signal_fence(memory_order_seq_cst);
}

/* The kernel's start-up stack, taken apart. */
struct start_stack {
    uint64_t *bottom;
    size_t argument_count;
    const char **arguments;
    const char **environment;
    Elf64_auxv_t *auxiliary;
};

static inline struct start_stack stack_parse(uint64_t *bottom) {
    struct start_stack stack = {.bottom = bottom, .argument_count = bottom[0]};
    stack.arguments = (const char **)(bottom + 1);
    stack.environment = stack.arguments + stack.argument_count + 1;
    const char **variable = stack.environment;
    while (*variable) {
        variable++;
    }
    stack.auxiliary = (Elf64_auxv_t *)(variable + 1);
    return stack;
}

static inline uint64_t stack_auxiliary(const struct start_stack *stack, uint64_t type) {
    const Elf64_auxv_t *entry = stack->auxiliary;
    while (entry->a_type != AT_NULL && entry->a_type != type) {
        entry++;
    }
    return entry->a_un.a_val;
}

/* With the entry that ends them. */
static inline size_t stack_auxiliary_count(const struct start_stack *stack) {
    size_t count = 1;
    while (stack->auxiliary[count - 1].a_type != AT_NULL) {
        count++;
    }
    return count;
}
