/*
 * The guest's clock is the host's vDSO with the data pages before it, read-only. Every process on
 * the host can read the same. It works because the vCPUs have the host's time stamp counter.
 */
#include "kvm/counter.h"
#include "kvm/loader.h"
#include "kvm/machine.h"
#include "kvm/page_tables.h"

#include <sys/mman.h>

enum {
    MOST_PAGES = 32,
    RANDOM_PAGES = 1 << 24,
};

static const uint8_t *image;
static guest_ptr image_address;
static size_t image_size;

/* No /proc says where they end. Only a mapping that the kernel made refuses this advice. */
static bool is_kernels_page(uintptr_t page) {
    return host_for_monitor(SYS_madvise, page, PAGE_BYTES, MADV_DODUMP, 0) == -EINVAL;
}

static size_t measure(uintptr_t first_page, intptr_t step) {
    size_t pages = 0;
    while (pages < MOST_PAGES && is_kernels_page(first_page + pages * (uintptr_t)step)) {
        pages++;
    }
    return pages * PAGE_BYTES;
}

guest_ptr vdso_share(uintptr_t host_image, uint64_t randomness) {
    if (!host_image || !counter_is_shared) {
        return 0;
    }
    size_t data_size = measure(host_image - PAGE_BYTES, -PAGE_BYTES);
    size_t code_size = measure(host_image, PAGE_BYTES);
    if (!data_size || !code_size) {
        return 0;
    }
    uint64_t physical = machine_add_vdso(host_image - data_size, data_size + code_size);
    guest_ptr start = VDSO_ADDRESS + randomness % RANDOM_PAGES * PAGE_BYTES;
    for (size_t at = 0; at < data_size + code_size; at += PAGE_BYTES) {
        page_tables_set(start + at, physical + at, PROT_READ | (at < data_size ? 0 : PROT_EXEC));
    }
    image = (const uint8_t *)host_image;
    image_address = start + data_size;
    image_size = code_size;
    return image_address;
}

bool is_in_vdso(guest_ptr address) {
    return address - image_address < image_size;
}

int vdso_byte(guest_ptr address) {
    return is_in_vdso(address) ? image[address - image_address] : -1;
}
