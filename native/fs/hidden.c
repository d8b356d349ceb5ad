/* A hidden path holds nothing. Since no lookup finds a file, no other function is ever needed. */
#include "fs/backend.h"

static int hidden_stat(const struct place *place, struct file_status *status) {
    (void)place;
    (void)status;
    return -ENOENT;
}

const struct backend hidden_backend = {.stat = hidden_stat};
