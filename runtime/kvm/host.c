#include "kvm/host.h"

#include "kvm/guest.h"

#include <sys/mman.h>

enum {
    EXIT_SANDBOX_FAILED = 125
};

long host_map(size_t size, int fd) {
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    long address = host(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (!is_error(address) && (uint64_t)address < MONITOR_START) {
        monitor_fail("keep its memory apart from the guest's", 0);
    }
    return address;
}

static char *append(char *end, const char *text) {
    size_t length = strlen(text);
    return (char *)memcpy(end, text, length + 1) + length;
}

static char *append_number(char *end, uint64_t number, unsigned base) {
    uint64_t unit = 1;
    while (number / unit >= base) {
        unit *= base;
    }
    for (; unit > 0; unit /= base) {
        *end++ = "0123456789abcdef"[number / unit % base];
    }
    *end = '\0';
    return end;
}

void monitor_warn(const char *text) {
    char line[256];
    char *end = append(append(append(line, "liteshield: warning: "), text), "\n");
    host(SYS_write, 2, line, end - line);
}

void monitor_fail(const char *action, long error) {
    char line[256];
    char *end = append(append(line, "liteshield: error: the kvm monitor cannot "), action);
    if (is_error(error)) {
        end = append_number(append(end, ": errno "), (uint64_t)-error, 10);
    }
    end = append(end, "\n");
    host(SYS_write, 2, line, end - line);
    host(SYS_exit_group, EXIT_SANDBOX_FAILED);
    __builtin_trap();
}

void monitor_fail_with_reason(const char *action, uint64_t reason) {
    char text[160];
    append_number(append(append(text, action), ", for the reason 0x"), reason, 16);
    monitor_fail(text, 0);
}

long monitor_must(long result, const char *action) {
    if (is_error(result)) {
        monitor_fail(action, result);
    }
    return result;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): the compiler's name
_Noreturn void __stack_chk_fail(void) {
    monitor_fail("go on with a damaged stack", 0);
}
