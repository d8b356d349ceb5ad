/* Finding what an exec would run, while failing is still possible, and then loading it. */
#pragma once

#include "ipc/start_stack.h"
#include "tree/paths.h"

#include <elf.h>

enum {
    MAX_SCRIPT_DEPTH = 5,
    SCRIPT_LINE_SIZE = 256,
    MAX_PROGRAM_HEADERS = 128,
};

/* What `#!` lines put in place of the first argument. */
struct script_prefix {
    size_t count; /* 0 for a program that is not a script */
    const char *words[2 * MAX_SCRIPT_DEPTH + 1];
    char lines[MAX_SCRIPT_DEPTH][SCRIPT_LINE_SIZE + 1];
};

/*
 * Checks the program and its interpreter, and leaves them in the process's ANCHOR_NEXT_ entries and
 * `name` in its record. `name` is how a script's interpreter can open it.
 */
long image_prepare(const struct path *path, int open_flags, const char *name,
                   struct script_prefix *prefix);

/* Executes a fresh runtime, which loads that program. It returns only an error. */
long exec_prepared(const struct script_prefix *prefix, guest_ptr arguments, guest_ptr environment);

struct elf_file {
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_PROGRAM_HEADERS];
};

/* Reads the headers. Gives -ENOEXEC unless they are those of an x86-64 program. */
long elf_read(struct description *file, struct elf_file *elf);

struct loaded_image {
    uintptr_t start; /* where execution begins */
    uintptr_t entry; /* the program's own */
    uintptr_t headers;
    size_t header_count;
    uintptr_t interpreter_base;
    bool needs_executable_stack;
};

/* Maps what image_prepare left, and makes it the process's program. */
long image_load(uint64_t randomness, struct loaded_image *image);

/* Where the heap starts. */
void heap_start_at(uintptr_t address);

/* Builds the program's start-up stack below the kernel's, and returns its stack pointer. */
uintptr_t stack_build(const struct start_stack *stack, const struct script_prefix *prefix,
                      const struct loaded_image *image);
