/* The process that saves overlays from memory for --changes. `liteshield run` has started it. */
#include "launcher/launcher.h"

#include <unistd.h>

bool keeper_finish(void) {
    if (plan->keeper_fd < 0) {
        return true;
    }
    char answer;
    bool has_saved = write(plan->keeper_fd, "", 1) == 1 && read(plan->keeper_fd, &answer, 1) == 1;
    return has_saved && read(plan->keeper_fd, &answer, 1) == 0; /* It is gone before we are. */
}
