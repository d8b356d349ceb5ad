#include "tree/host/listing.h"

#include "stubs.h"
#include "tree/host/messages.h"
#include "tree/host/recent.h"

enum {
    LISTED_AHEAD_SIZE = 32 * 1024 /* what glibc asks for */
};

size_t host_listing_to_bring(void) {
    bool pays = current_thread()->ahead.wasted_listings < MOST_WASTED_READS;
    return pays && recent_can_serve() ? LISTED_AHEAD_SIZE : 0;
}

void host_listing_note_open(const struct description *directory, size_t wanted) {
    current_thread()->ahead.wasted_listings += directory->kind == KIND_DIRECTORY && wanted ? 1 : 0;
}

long host_list(const struct description *directory, size_t size, int64_t position,
               struct listed *listed) {
    const struct open_reply *reply = (const struct open_reply *)last_reply();
    current_thread()->ahead.wasted_listings = 0;
    if (position == 0 && recent_serves_open_file(directory) && reply->ahead_size > 0 &&
        reply->ahead_size <= size) {
        *listed = (struct listed){request_buffer() + READ_AHEAD_OFFSET, reply->is_listed};
        return (long)reply->ahead_size;
    }
    long result = fs_list(index_of(directory), (int64_t)size, position);
    *listed = (struct listed){request_buffer(), result > 0 && reply_detail() & FS_DETAIL_LISTED};
    return result;
}
