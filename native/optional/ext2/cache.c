#include "optional/ext2/cache.h"

#include "ipc/shared.h"
#include "lib/confine/fail.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    FEWEST_PAGES = 64,
    MOST_PAGES = 1 << 28,
    LARGEST_BLOCK = 4096,
};

enum page_state {
    PAGE_FREE,
    PAGE_CLEAN,
    PAGE_DIRTY_DATA,
    PAGE_DIRTY_MAP,
};

struct page {
    uint32_t block;
    uint32_t next; /* in its chain, or among the free ones */
    uint8_t state;
    bool was_used;
    bool is_queued;
    bool is_verified;
};

void *cache_reserve(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    must(memory == MAP_FAILED ? -1 : 0, "reserve a volume's cache");
    return memory;
}

void cache_create(struct cache *cache, const struct image *image, uint64_t size) {
    uint64_t count = (size < image->size ? size : image->size) / image->block_size;
    count = count < FEWEST_PAGES ? FEWEST_PAGES : count;
    count = count > MOST_PAGES ? MOST_PAGES : count;
    *cache = (struct cache){
        .image = image,
        .memory = cache_reserve(count * image->block_size),
        .pages = cache_reserve(count * sizeof(struct page)),
        .chains = cache_reserve(count * sizeof(uint32_t)),
        .queue = cache_reserve(count * sizeof(uint32_t)),
        .capacity = (uint32_t)count,
        .extent = 1,
    };
    /* Otherwise a page fault would be most of the cost of filling a page. */
    madvise(cache->memory, count * image->block_size, MADV_HUGEPAGE);
}

static uint64_t bytes_in(const struct cache *cache, uint32_t blocks) {
    return (uint64_t)blocks * cache->image->block_size;
}

static int transfer(int fd, void *bytes, size_t size, uint64_t offset, bool writes) {
    for (size_t done = 0; done < size;) {
        char *rest = (char *)bytes + done;
        ssize_t count = writes ? pwrite(fd, rest, size - done, (off_t)(offset + done))
                               : pread(fd, rest, size - done, (off_t)(offset + done));
        if (count <= 0) {
            return count < 0 ? -errno : -EIO;
        }
        done += (size_t)count;
    }
    return 0;
}

static int transfer_pages(const struct cache *cache, uint32_t first, uint32_t count, bool writes) {
    return transfer(cache->image->fd, cache->memory + bytes_in(cache, first),
                    bytes_in(cache, count), bytes_in(cache, cache->pages[first].block), writes);
}

/* The link that holds the block's page, or else the end of its chain. */
static uint32_t *find_link(const struct cache *cache, uint32_t block) {
    uint32_t *link = &cache->chains[block % cache->capacity];
    while (*link && cache->pages[*link].block != block) {
        link = &cache->pages[*link].next;
    }
    return link;
}

bool cache_is_dirty(const struct cache *cache, uint32_t block) {
    return cache->pages[*find_link(cache, block)].state > PAGE_CLEAN;
}

bool cache_is_verified(const struct cache *cache, uint32_t block) {
    return cache->pages[*find_link(cache, block)].is_verified;
}

void cache_mark_verified(struct cache *cache, uint32_t block) {
    uint32_t index = *find_link(cache, block);
    if (index) {
        cache->pages[index].is_verified = true;
    }
}

void cache_forget(struct cache *cache, uint32_t block) {
    uint32_t *link = find_link(cache, block);
    uint32_t index = *link;
    if (index) {
        struct page *page = &cache->pages[index];
        *link = page->next;
        page->state = PAGE_FREE;
        page->next = cache->first_free;
        cache->first_free = index;
    }
}

/* Pages that follow each other both in memory and in the image go in one write. */
static int write_queued(struct cache *cache, enum page_state state) {
    for (uint32_t position = 0; position < cache->queued; position++) {
        uint32_t first = cache->queue[position];
        struct page *run = &cache->pages[first];
        uint32_t count = 0;
        while (first + count < cache->extent && run[count].state == state &&
               run[count].block == run->block + count) {
            count++;
        }
        int error = transfer_pages(cache, first, count, true);
        if (error) {
            return error;
        }
        for (uint32_t i = 0; i < count; i++) {
            run[i].state = PAGE_CLEAN;
        }
    }
    return 0;
}

int cache_flush(struct cache *cache) {
    int error = write_queued(cache, PAGE_DIRTY_DATA);
    error = error ? error : write_queued(cache, PAGE_DIRTY_MAP);
    while (!error && cache->queued > 0) {
        cache->pages[cache->queue[--cache->queued]].is_queued = false;
    }
    return error;
}

static int evict(struct cache *cache) {
    for (;;) {
        cache->hand = cache->hand + 1 < cache->capacity ? cache->hand + 1 : 1;
        struct page *page = &cache->pages[cache->hand];
        if (!page->was_used) {
            int error = page->state == PAGE_CLEAN ? 0 : cache_flush(cache);
            if (!error) {
                cache_forget(cache, page->block);
            }
            return error;
        }
        page->was_used = false;
    }
}

/* Returns the new page's index, or -errno. */
static long add_page(struct cache *cache, uint32_t block, bool reads) {
    int error = cache->first_free || cache->extent < cache->capacity ? 0 : evict(cache);
    if (error) {
        return error;
    }
    uint32_t index = cache->first_free ? cache->first_free : cache->extent++;
    struct page *page = &cache->pages[index];
    cache->first_free = page->next;
    *page = (struct page){.block = block, .state = PAGE_CLEAN, .is_queued = page->is_queued};
    *find_link(cache, block) = index;
    error = reads ? transfer_pages(cache, index, 1, false) : 0;
    if (error) {
        cache_forget(cache, block);
        return error;
    }
    return index;
}

int cache_get(struct cache *cache, uint32_t block, enum intent intent, char **bytes) {
    long index = *find_link(cache, block);
    if (index) {
        cache->pages[index].was_used = true;
    } else {
        index = add_page(cache, block, intent != TO_REPLACE_DATA);
    }
    if (index < 0) {
        return (int)index;
    }
    struct page *page = &cache->pages[index];
    if (intent != TO_READ) {
        page->state = intent == TO_CHANGE_MAP ? PAGE_DIRTY_MAP : PAGE_DIRTY_DATA;
        if (!page->is_queued) {
            page->is_queued = true;
            cache->queue[cache->queued++] = (uint32_t)index;
        }
    }
    *bytes = cache->memory + bytes_in(cache, (uint32_t)index);
    return 0;
}

int cache_write_now(struct cache *cache, uint64_t offset, const void *bytes, size_t size) {
    uint32_t block_size = cache->image->block_size;
    uint32_t index = *find_link(cache, (uint32_t)(offset / block_size));
    if (index) {
        memcpy(cache->memory + bytes_in(cache, index) + offset % block_size, bytes, size);
    }
    return transfer(cache->image->fd, (void *)bytes, size, offset, true);
}

int cache_zero_blocks(struct cache *cache, uint32_t first, uint32_t count) {
    static char zeros[LARGEST_BLOCK];
    int fd = cache->image->fd;
    if (count == 0 ||
        fallocate(fd, FALLOC_FL_ZERO_RANGE | FALLOC_FL_KEEP_SIZE, (off_t)bytes_in(cache, first),
                  (off_t)bytes_in(cache, count)) == 0) {
        return 0;
    }
    int error = 0;
    for (uint32_t i = 0; i < count && !error; i++) {
        error = transfer(fd, zeros, bytes_in(cache, 1), bytes_in(cache, first + i), true);
    }
    return error;
}

int cache_transfer_directly(struct cache *cache, uint32_t first, void *bytes, size_t size,
                            bool writes) {
    static _Alignas(LARGEST_BLOCK) char aligned[REQUEST_BUFFER_SIZE];
    const struct image *image = cache->image;
    if (writes) {
        memcpy(aligned, bytes, size);
    }
    int error = transfer(image->direct_fd, aligned, size, bytes_in(cache, first), writes);
    if (error == -EINVAL || error == -EBADF) { /* The host's disk takes no such transfer. */
        error = transfer(image->fd, aligned, size, bytes_in(cache, first), writes);
    }
    if (!writes && !error) {
        memcpy(bytes, aligned, size);
    }
    return error;
}
