#include "kvm/guest.h"

#include <sys/mman.h>

bool guest_can_touch(guest_ptr address, size_t size, bool for_writing) {
    if (!guest_has_range(address, size)) {
        return false;
    }
    guest_ptr page = round_down(address, PAGE_BYTES);
    int advice = for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    return host_for_monitor(SYS_madvise, page, address + size - page, advice, 0) == 0;
}

long guest_read(void *to, guest_ptr from, size_t size) {
    if (!guest_can_touch(from, size, false)) {
        return -EFAULT;
    }
    memcpy(to, (const void *)from, size);
    return 0;
}

long guest_write(guest_ptr to, const void *from, size_t size) {
    if (!guest_can_touch(to, size, true)) {
        return -EFAULT;
    }
    memcpy((void *)to, from, size);
    return 0;
}
