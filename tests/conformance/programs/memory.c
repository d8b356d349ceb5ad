// Anonymous mappings and the heap.
#include "harness.h"

#include <sys/auxv.h>

static volatile char *page;

static void store_to_page(void) {
    page[0] = 'c';
}

static void print_page(void) {
    SHOW(page[0]);
}

CASE(mmap_checks_its_arguments) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    int ends[2];
    MUST(pipe(ends));
    SHOW(mmap(NULL, 0, PROT_READ, flags, -1, 0));
    SHOW(mmap(NULL, PAGE, PROT_READ, MAP_ANONYMOUS, -1, 0));
    SHOW(mmap(NULL, 1UL << 60, PROT_READ, flags, -1, 0));
    SHOW(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, ends[0], 0));
    CHECK(mmap(NULL, PAGE, PROT_READ, flags, CLOSED_FD, 0) != MAP_FAILED);
    SHOW(munmap(map_anonymous(PAGE) + 1, PAGE));
    SHOW(munmap(map_anonymous(PAGE), 0));
}

CASE(fixed_mappings_replace_or_refuse) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *memory = map_anonymous(PAGE);
    memory[0] = 1;
    SHOW(mmap(memory, PAGE, PROT_READ, flags | MAP_FIXED_NOREPLACE, -1, 0));
    SHOW(mmap(memory + 1, PAGE, PROT_READ, flags | MAP_FIXED, -1, 0));
    CHECK(mmap(memory, PAGE, PROT_READ, flags | MAP_FIXED, -1, 0) == memory);
    SHOW(memory[0]);
}

CASE(protection_is_enforced) {
    char *memory = map_anonymous(PAGE);
    page = memory;
    SHOW(mprotect(memory, PAGE, PROT_READ));
    run_in_child(store_to_page);
    SHOW(mprotect(memory, PAGE, PROT_READ | PROT_WRITE));
    run_in_child(store_to_page);
    SHOW(mprotect(memory + 1, PAGE, PROT_READ));
    SHOW(munmap(memory, PAGE));
    SHOW(mprotect(memory, PAGE, PROT_READ));
}

CASE(fork_shares_only_shared_memory) {
    page = map_anonymous(PAGE);
    run_in_child(store_to_page);
    print_page();
    page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    run_in_child(store_to_page);
    print_page();
}

CASE(mremap_moves_grows_and_shrinks) {
    char *memory = map_anonymous(2L * PAGE);
    memory[0] = 'k';
    MUST(mprotect(memory + PAGE, PAGE, PROT_NONE));
    SHOW(mremap(memory, PAGE, 4L * PAGE, 0));
    memory = mremap(memory, PAGE, MEBIBYTE, MREMAP_MAYMOVE);
    REQUIRE(memory != MAP_FAILED);
    SHOW(memory[0] + memory[MEBIBYTE - 1]);
    CHECK(mremap(memory, MEBIBYTE, PAGE, 0) == memory);
    char *target = map_anonymous(PAGE);
    CHECK(mremap(memory, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    SHOW(target[0]);
    SHOW(mremap(target + 1, PAGE, PAGE, 0));
}

CASE(advice_discards_pages) {
    char *memory = map_anonymous(PAGE);
    page = memory;
    store_to_page();
    SHOW(madvise(memory, PAGE, MADV_WILLNEED));
    SHOW(madvise(memory, PAGE, MADV_WIPEONFORK));
    run_in_child(print_page);
    print_page();
    SHOW(madvise(memory, PAGE, MADV_DONTNEED));
    print_page();
    SHOW(madvise(memory, PAGE, MADV_FREE));
    SHOW(madvise(memory + 1, PAGE, MADV_NORMAL));
    SHOW(madvise(memory, PAGE, 12345));
}

CASE(the_break_grows_and_returns_zeroed_pages) {
    char *start = sbrk(0);
    CHECK(sbrk(4L * MEBIBYTE) == start);
    memset(start, 1, 4L * MEBIBYTE);
    SHOW(brk(start));
    SHOW(brk(start + MEBIBYTE));
    SHOW(start[MEBIBYTE - 1]);
    CHECK(syscall(SYS_brk, 0L) == (long)(start + MEBIBYTE));
    CHECK(syscall(SYS_brk, 1L << 60) == (long)(start + MEBIBYTE));
}

CASE(malloc_serves_many_small_blocks) {
    enum {
        COUNT = 20000
    };
    static unsigned char *blocks[COUNT];
    for (int index = 0; index < COUNT; index++) {
        blocks[index] = malloc(1000);
        REQUIRE(blocks[index] != NULL);
        memset(blocks[index], index % 256, 1000);
    }
    int intact = 0;
    for (int index = 0; index < COUNT; index++) {
        intact += blocks[index][999] == index % 256;
        free(blocks[index]);
    }
    SHOW(intact);
}

CASE(the_main_stack_holds_megabytes) {
    volatile char large[6 * MEBIBYTE];
    for (long index = sizeof large - 1; index >= 0; index -= PAGE) {
        large[index] = 1;
    }
    SHOW(large[PAGE - 1]);
}

CASE(generated_code_makes_syscalls_and_can_be_rewritten) {
    // mov $NUMBER,%eax; syscall; ret
    unsigned char code[] = {0xb8, SYS_getpid, 0, 0, 0, 0x0f, 0x05, 0xc3};
    char *memory = map_anonymous(PAGE);
    long (*function)(void) = (long (*)(void))memory;
    const long expected[] = {getpid(), getuid()};
    for (int round = 0; round < 2; round++) {
        MUST(mprotect(memory, PAGE, PROT_READ | PROT_WRITE));
        memcpy(memory, code, sizeof code);
        MUST(mprotect(memory, PAGE, PROT_READ | PROT_EXEC));
        int right = 0;
        for (int turn = 0; turn < HOT; turn++) {
            right += function() == expected[round];
        }
        SHOW(right);
        code[1] = SYS_getuid;
    }
}

CASE(the_auxiliary_vector_describes_the_program) {
    SHOW(getauxval(AT_PAGESZ));
    SHOW(getauxval(AT_CLKTCK));
    SHOW(getauxval(AT_PHNUM));
    SHOW(getauxval(AT_SECURE));
    CHECK(getauxval(AT_UID) == getuid() && getauxval(AT_EGID) == getegid());
    CHECK(getauxval(AT_RANDOM) != 0 && getauxval(AT_BASE) != 0);
    CHECK(strcmp((const char *)getauxval(AT_EXECFN), program_path) == 0);
    say("%s", (const char *)getauxval(AT_PLATFORM));
}
