#include "guest_memory.h"

#include "host.h"
#include "text.h"

long copy_in_growing(void *to, size_t known_size, guest_ptr from, size_t size, size_t first_size) {
    if (size < first_size || size > PAGE_BYTES) {
        return size < first_size ? -EINVAL : -E2BIG;
    }
    for (size_t at = known_size; at < size; at++) {
        char byte;
        if (copy_in(&byte, from + at, 1) < 0) {
            return -EFAULT;
        }
        if (byte) {
            return -E2BIG;
        }
    }
    memset(to, 0, known_size);
    return copy_in(to, from, smaller(size, known_size));
}
