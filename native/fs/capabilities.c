#include "fs/capabilities.h"

#include "fs/owners.h"
#include "fs/permissions.h"
#include "lib/confine/privileges.h"
#include "lib/service/service.h"

#include <linux/capability.h>

/* Root's programs expect to reach every file in their mounts. These count only inside them. */
static uint64_t needed_capabilities(void) {
    uint64_t reach = 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER;
    if (own_uid == 0) {
        return reach | 1U << CAP_CHOWN;
    }
    return permissions_are_emulated() ? reach : 0; /* over the caller's own files alone */
}

void capabilities_drop(void) {
    drop_capabilities(needed_capabilities() &
                      (plan->container.is_set ? plan->container.file_capabilities : UINT64_MAX));
}
