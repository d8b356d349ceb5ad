/* Opening files, and handing the guest a descriptor for one. */
#pragma once

#include "fs/backend.h"

/* 0 if the guest may have a descriptor of the open file. */
int check_opened(struct call *call, int64_t guest_handle, const struct handle *handle);
