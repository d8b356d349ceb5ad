/* The fs service: checks each file that the guest names against the policy, and keeps it open. */
#include "fs/plugins.h"
#include "lib/mounts/discards.h"
#include "lib/service/handover.h"

int main(int argc, char **argv) {
    const struct fs_setup *setup = &handover_take(argc, argv)->fs;
    discards_attach(setup->discards_fd);
    plugins_attach(setup->plugins);
    fs_main(setup);
}
