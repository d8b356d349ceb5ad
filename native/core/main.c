/* The program of the core service, which service.h describes. */
#include "core/service.h"
#include "lib/confine/descendants.h"
#include "lib/confine/guest_user.h"
#include "lib/confine/privileges.h"
#include "lib/service/handover.h"

int main(int argc, char **argv) {
    const struct handover *handover = handover_take(argc, argv);
    descendants_kill_on_failure();
    guest_user_become();
    become_private_process("liteshield-core");
    drop_capabilities(0);
    core_main(&handover->core);
}
