/* The program of the core service, which service.h describes. */
#include "core/service.h"
#include "lib/confine/privileges.h"
#include "lib/service/handover.h"

int main(int argc, char **argv) {
    const struct handover *handover = handover_take(argc, argv);
    become_private_process("liteshield-core");
    drop_capabilities(0);
    core_main(&handover->core);
}
