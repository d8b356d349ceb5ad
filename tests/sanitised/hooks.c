/*
 * What the sanitisers need in order to work inside a confined service. It is linked into the
 * sanitised programs alone, with `--wrap=install_filter`.
 *
 * A service has no files and may have a terminal for its errors, so reports go to a mapping of the
 * file `reports` beside the program. The plan's filters still judge every call of our own code and
 * of the C library. Only a call made from inside the sanitisers' two libraries passes them.
 */
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The linker and the sanitisers choose these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void __real_install_filter(const struct sock_fprog *filter);
void __wrap_install_filter(const struct sock_fprog *filter);
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);
void __sanitizer_on_print(const char *text);
/* NOLINTEND(bugprone-reserved-identifier) */

/* The workload inherits the core limit. Symbols and colours would take calls of the C library. */
#define COMMON_OPTIONS "exitcode=125:disable_coredump=0:use_sigaltstack=0:symbolize=0:color=never"

static struct reports {
    _Atomic uint32_t size; /* Each writer claims its part by adding to it. */
    char text[64 * 1024];
} * reports;

static char own_path[PATH_MAX];

const char *__asan_default_options(void) {
    return COMMON_OPTIONS ":detect_leaks=0"; /* A service never frees what its set-up took. */
}

const char *__ubsan_default_options(void) {
    return COMMON_OPTIONS ":print_stacktrace=1";
}

__attribute__((no_sanitize("address", "undefined"))) static void add_text(const char *text) {
    for (; reports && *text; text++) {
        uint32_t place = atomic_fetch_add(&reports->size, 1);
        if (place < sizeof reports->text) {
            reports->text[place] = *text;
        }
    }
}

__attribute__((no_sanitize("address", "undefined"))) void __sanitizer_on_print(const char *text) {
    static bool has_heading;
    if (!has_heading) {
        has_heading = true;
        add_text("in the program ");
        add_text(own_path);
        add_text("\n");
    }
    add_text(text);
}

__attribute__((constructor)) static void map_reports(void) {
    char path[PATH_MAX] = "";
    must(readlink("/proc/self/exe", path, sizeof path - 1), "find the program");
    memcpy(own_path, path, sizeof path);
    int directory = (int)must(open(dirname(path), O_PATH), "open the program's directory");
    int fd = (int)must(openat(directory, "reports", O_RDWR), "open the sanitisers' reports");
    must(ftruncate(fd, sizeof *reports), "make room for the sanitisers' reports");
    void *memory = mmap(NULL, sizeof *reports, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    must(memory == MAP_FAILED ? -1 : 0, "map the sanitisers' reports");
    reports = memory;
    close(fd);
    close(directory);
}

/* AddressSanitizer asks the C library before each call that does not return. No service has one. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int sigaltstack(const stack_t *restrict wanted, stack_t *restrict previous) {
    (void)wanted;
    if (previous) {
        *previous = (stack_t){.ss_flags = SS_DISABLE};
    }
    return 0;
}

struct program {
    unsigned short length;
    struct sock_filter steps[BPF_MAXINSNS];
};

static void append(struct program *program, const struct sock_filter *steps, size_t count) {
    if (count > (size_t)BPF_MAXINSNS - program->length) {
        fail(NULL, "a filter has no room for the sanitisers");
    }
    memcpy(program->steps + program->length, steps, count * sizeof *steps);
    program->length += count;
}

/* Both ends have the same upper half. */
static void allow_calls_from(struct program *program, uint64_t first, uint64_t last) {
    const uint32_t address = offsetof(struct seccomp_data, instruction_pointer);
    const struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, address + sizeof(uint32_t)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, first >> 32, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, address),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, (uint32_t)first, 0, 2),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)last, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    append(program, steps, sizeof steps / sizeof *steps);
}

static int allow_if_sanitiser(struct dl_phdr_info *library, size_t size, void *program) {
    (void)size;
    if (!strstr(library->dlpi_name, "/libasan.") && !strstr(library->dlpi_name, "/libubsan.")) {
        return 0;
    }
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) {
            continue;
        }
        uint64_t first = library->dlpi_addr + segment->p_vaddr;
        uint64_t last = first + segment->p_memsz;
        if (first >> 32 != last >> 32) {
            allow_calls_from(program, first, first | UINT32_MAX);
            first = (first | UINT32_MAX) + 1;
        }
        allow_calls_from(program, first, last);
    }
    return 0;
}

/* Any other filter is one that a plugin or the workload inherits. */
static bool is_for_a_service(const struct sock_fprog *filter) {
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (plan && role != ROLE_GUEST && filter == &plan->filters[role]) {
            return true;
        }
    }
    return false;
}

void __wrap_install_filter(const struct sock_fprog *filter) {
    static struct program program;
    program.length = 0;
    if (is_for_a_service(filter)) {
        dl_iterate_phdr(allow_if_sanitiser, &program);
    }
    append(&program, filter->filter, filter->len);
    __real_install_filter(&(struct sock_fprog){program.length, program.steps});
}
