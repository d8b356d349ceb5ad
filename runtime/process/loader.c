/* Maps a program and its interpreter, as the kernel would. */
#include "process/image.h"

#include "files/mapping.h"
#include "files/regular.h"
#include "text.h"

#include <sys/mman.h>

/* Where Linux puts a position-independent program, which leaves its heap room to grow. */
static const uintptr_t program_base = 0x555555554000;

enum {
    PROGRAM_RANDOM_PAGES = 1 << 28,
    HEAP_RANDOM_PAGES = 1 << 13,
};

struct extent {
    uintptr_t start;
    uintptr_t end;
    uintptr_t alignment;
};

static struct extent measure(const struct elf_file *elf) {
    struct extent extent = {.start = UINTPTR_MAX, .alignment = PAGE_BYTES};
    for (const Elf64_Phdr *segment = elf->segments; segment < elf->segments + elf->header.e_phnum;
         segment++) {
        if (segment->p_type != PT_LOAD) {
            continue;
        }
        uintptr_t end = page_ceiling(segment->p_vaddr + segment->p_memsz);
        extent.start = smaller(extent.start, page_floor(segment->p_vaddr));
        extent.end = end > extent.end ? end : extent.end;
        if (segment->p_align > extent.alignment &&
            (segment->p_align & (segment->p_align - 1)) == 0) {
            extent.alignment = segment->p_align;
        }
    }
    return extent;
}

static int protection_of(const Elf64_Phdr *segment) {
    return (segment->p_flags & PF_R ? PROT_READ : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
           (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

static long map_segment(struct description *file, const Elf64_Phdr *segment, uintptr_t bias) {
    static const char zeros[PAGE_BYTES];
    uintptr_t start = page_floor(bias + segment->p_vaddr);
    uintptr_t file_end = bias + segment->p_vaddr + segment->p_filesz;
    uintptr_t end = page_ceiling(bias + segment->p_vaddr + segment->p_memsz);
    int protection = protection_of(segment);
    long result = 0;
    if (segment->p_filesz > segment->p_memsz) {
        return -ENOEXEC;
    }
    if (segment->p_filesz > 0) {
        result = file_map(file, start, file_end - start, protection,
                          MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE,
                          (int64_t)page_floor(segment->p_offset));
        start = page_ceiling(file_end);
    }
    if (!is_error(result) && segment->p_filesz > 0 && segment->p_memsz > segment->p_filesz &&
        protection & PROT_WRITE) {
        result = copy_out(file_end, zeros, start - file_end);
    }
    if (!is_error(result) && end > start) {
        result = host(SYS_mmap, start, end - start, protection,
                      MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0);
    }
    return is_error(result) ? result : 0;
}

/* Maps the file near `hint` if it can be moved, and stores how far it was. */
static long map_file(struct description *file, struct elf_file *elf, uintptr_t hint,
                     uintptr_t *bias) {
    mapping_prepare(file);
    long result = elf_read(file, elf);
    if (result < 0) {
        return result;
    }
    struct extent extent = measure(elf);
    bool fixed = elf->header.e_type == ET_EXEC;
    if (extent.start >= extent.end) {
        return -ENOEXEC;
    }
    result = host(SYS_mmap, fixed ? extent.start : hint & -extent.alignment,
                  extent.end - extent.start, PROT_NONE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (fixed ? MAP_FIXED_NOREPLACE : 0),
                  -1, 0);
    if (is_error(result)) {
        return result;
    }
    *bias = (uintptr_t)result - extent.start;
    result = 0;
    for (int i = 0; i < elf->header.e_phnum && result == 0; i++) {
        if (elf->segments[i].p_type == PT_LOAD) {
            result = map_segment(file, &elf->segments[i], *bias);
        }
    }
    return result;
}

static void describe_program(const struct elf_file *elf, uintptr_t bias,
                             struct loaded_image *image) {
    *image = (struct loaded_image){.entry = bias + elf->header.e_entry,
                                   .header_count = elf->header.e_phnum};
    image->start = image->entry;
    for (const Elf64_Phdr *segment = elf->segments; segment < elf->segments + elf->header.e_phnum;
         segment++) {
        uint64_t inside = elf->header.e_phoff - segment->p_offset;
        if (segment->p_type == PT_LOAD && inside < segment->p_filesz) {
            image->headers = bias + segment->p_vaddr + inside;
        }
        image->needs_executable_stack |= segment->p_type == PT_GNU_STACK && segment->p_flags & PF_X;
    }
}

static long load_interpreter(struct elf_file *elf, struct loaded_image *image) {
    AUTO_RELEASE struct description *interpreter = description_hold_entry(ANCHOR_NEXT_INTERPRETER);
    if (!interpreter) {
        return 0;
    }
    long result = map_file(interpreter, elf, 0, &image->interpreter_base);
    image->start = image->interpreter_base + elf->header.e_entry;
    descriptor_replace(ANCHOR_NEXT_INTERPRETER, NULL, false);
    return result;
}

long image_load(uint64_t randomness, struct loaded_image *image) {
    AUTO_RELEASE struct description *program = description_hold_entry(ANCHOR_NEXT_PROGRAM);
    struct elf_file elf;
    uintptr_t bias = 0;
    uintptr_t hint = program_base + randomness % PROGRAM_RANDOM_PAGES * PAGE_BYTES;
    long result = program ? map_file(program, &elf, hint, &bias) : -ENOEXEC;
    if (result < 0) {
        return result;
    }
    describe_program(&elf, bias, image);
    heap_start_at(bias + measure(&elf).end + (randomness >> 32) % HEAP_RANDOM_PAGES * PAGE_BYTES);
    descriptor_replace(ANCHOR_PROGRAM, program, false);
    descriptor_replace(ANCHOR_NEXT_PROGRAM, NULL, false);
    return load_interpreter(&elf, image);
}
