#include "kvm/loader.h"

#include "ipc/pinned_fds.h"
#include "kvm/memory.h"

#include <sys/mman.h>
#include <sys/resource.h>

enum {
    RANDOM_PAGES = 1 << 28,
    SMALLEST_STACK = 256 * 1024,
    STACK_GAP = 1 << 20,
};

extern const Elf64_Ehdr runtime_image;

static guest_ptr runtime_start;
static guest_ptr runtime_end;

struct randomness {
    uint64_t stack;
    uint64_t mappings;
    uint64_t vdso;
    uint8_t for_guest[16];
};

bool is_in_runtime(guest_ptr address) {
    return address >= runtime_start && address < runtime_end;
}

static guest_ptr map(guest_ptr address, uint64_t size, uint64_t protection, uint64_t flags,
                     uint64_t offset) {
    struct guest_call call = {SYS_mmap,
                              {address, size, protection, flags | MAP_PRIVATE, RUNTIME_FD, offset}};
    return (guest_ptr)monitor_must(memory_map(&call), "map the runtime");
}

/* The monitor's read-only segments lie in its file as they do in memory. */
static void map_segment(const Elf64_Phdr *segment) {
    uint64_t image_offset = (uintptr_t)&runtime_image - (uintptr_t)__ehdr_start;
    guest_ptr start = round_down(runtime_start + segment->p_vaddr, PAGE_BYTES);
    guest_ptr file_end = runtime_start + segment->p_vaddr + segment->p_filesz;
    bool is_data = segment->p_flags & PF_W;
    map(start, file_end - start, PROT_READ | (is_data ? PROT_WRITE : PROT_EXEC), MAP_FIXED,
        image_offset + round_down(segment->p_offset, PAGE_BYTES));
    if (is_data) {
        memset((void *)file_end, 0, round_up(file_end, PAGE_BYTES) - file_end);
    }
}

static guest_ptr map_runtime(void) {
    const Elf64_Phdr *segments =
        (const Elf64_Phdr *)((uintptr_t)&runtime_image + runtime_image.e_phoff);
    uint64_t size = 0;
    for (int i = 0; i < runtime_image.e_phnum; i++) {
        size = segments[i].p_type == PT_LOAD ? segments[i].p_vaddr + segments[i].p_memsz : size;
    }
    runtime_start = map(0, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, 0);
    runtime_end = runtime_start + size;
    for (int i = 0; i < runtime_image.e_phnum; i++) {
        if (segments[i].p_type == PT_LOAD) {
            map_segment(&segments[i]);
        }
    }
    return runtime_start + runtime_image.e_entry;
}

static guest_ptr push(guest_ptr *top, const void *bytes, size_t size) {
    *top -= size;
    return (guest_ptr)memcpy((void *)*top, bytes, size);
}

/* Only what says nothing about where the monitor is. The runtime fills in the program's part. */
static uint64_t for_guest(const Elf64_auxv_t *entry, guest_ptr vdso, guest_ptr platform,
                          guest_ptr random_bytes) {
    switch (entry->a_type) {
    case AT_SYSINFO_EHDR:
        return vdso;
    case AT_PLATFORM:
        return platform;
    case AT_RANDOM:
        return random_bytes;
    case AT_PAGESZ:
    case AT_CLKTCK:
    case AT_PHENT:
    case AT_HWCAP:
    case AT_HWCAP2:
    case AT_MINSIGSTKSZ:
        return entry->a_un.a_val;
    default:
        return 0;
    }
}

/* The kernel took the same strings under the same limit, so they fit. */
static guest_ptr build_stack(const struct start_stack *own, guest_ptr top, guest_ptr vdso,
                             const struct randomness *randomness) {
    size_t pointer_count = (size_t)((const char **)own->auxiliary - own->arguments);
    const char *first_text = own->arguments[0];
    const char *last_text = own->arguments[pointer_count - 2];
    last_text = last_text ? last_text : own->arguments[own->argument_count - 1];
    top -= sizeof(uint64_t);
    guest_ptr texts =
        push(&top, first_text, (size_t)(last_text - first_text) + strlen(last_text) + 1);
    guest_ptr platform = push(&top, "x86_64", sizeof "x86_64");
    guest_ptr random_bytes = push(&top, randomness->for_guest, sizeof randomness->for_guest);

    size_t auxiliary_count = stack_auxiliary_count(own);
    size_t word_count = 1 + pointer_count + 2 * auxiliary_count;
    guest_ptr bottom = round_down(top - word_count * sizeof(uint64_t), 16);
    uint64_t *next = (uint64_t *)bottom;
    *next++ = own->argument_count;
    for (size_t i = 0; i < pointer_count; i++) {
        *next++ = own->arguments[i] ? texts + (uint64_t)(own->arguments[i] - first_text) : 0;
    }
    for (size_t i = 0; i < auxiliary_count; i++) {
        *next++ = own->auxiliary[i].a_type;
        *next++ = for_guest(&own->auxiliary[i], vdso, platform, random_bytes);
    }
    return bottom;
}

/* A mapping cannot grow under KVM's hands, so the stack has its full size from the start. */
uint64_t loader_stack_size(void) {
    struct rlimit limit = {0};
    monitor_must(host_for_monitor(SYS_prlimit64, 0, RLIMIT_STACK, NULL, &limit),
                 "read the stack's limit");
    uint64_t size = round_up(lesser(limit.rlim_cur, LARGEST_GUEST_STACK), PAGE_BYTES);
    return size > SMALLEST_STACK ? size : SMALLEST_STACK;
}

struct registers loader_load(const struct start_stack *own) {
    struct randomness randomness = {0};
    monitor_must(host(SYS_getrandom, &randomness, sizeof randomness), "get random bytes");
    guest_ptr top = GUEST_END - randomness.stack % RANDOM_PAGES * PAGE_BYTES;
    uint64_t size = loader_stack_size();
    map(top - size, size, PROT_READ | PROT_WRITE,
        MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_NORESERVE | MAP_STACK, 0);
    memory_start(top - size - STACK_GAP - randomness.mappings % RANDOM_PAGES * PAGE_BYTES);
    guest_ptr vdso = vdso_share(stack_auxiliary(own, AT_SYSINFO_EHDR), randomness.vdso);
    return (struct registers){.rip = map_runtime(),
                              .rsp = build_stack(own, top, vdso, &randomness)};
}
