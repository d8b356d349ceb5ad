#include "fs/capabilities.h"

#include "fs/owners.h"
#include "fs/permissions.h"
#include "lib/confine/privileges.h"
#include "lib/service/service.h"

#include <linux/capability.h>

/* Root's programs expect to reach every file in their mounts. These count only inside them. */
static uint64_t wanted_capabilities(void) {
    uint64_t reach = 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER;
    if (own_uid == 0) {
        return reach | 1U << CAP_CHOWN;
    }
    return permissions_are_emulated() ? reach : 0; /* over the caller's own files alone */
}

uint64_t capabilities_needed(void) {
    uint64_t allowed = plan->container.is_set ? plan->container.file_capabilities : UINT64_MAX;
    return wanted_capabilities() & allowed & held_capabilities();
}

void capabilities_drop(void) {
    drop_capabilities(capabilities_needed());
}
