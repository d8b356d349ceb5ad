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

static char *append_error(char *end, long number) {
    end = append(end, ": errno ");
    for (long unit = 1000; unit > 0; unit /= 10) {
        if (number >= unit) {
            *end++ = (char)('0' + number / unit % 10);
        }
    }
    return end;
}

void monitor_fail(const char *action, long error) {
    char line[256];
    char *end = append(append(line, "liteshield: error: the kvm monitor cannot "), action);
    end = append(is_error(error) ? append_error(end, -error) : end, "\n");
    host(SYS_write, 2, line, end - line);
    host(SYS_exit_group, EXIT_SANDBOX_FAILED);
    __builtin_trap();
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
