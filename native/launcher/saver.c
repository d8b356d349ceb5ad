/* The process that saves overlays from memory for --changes. `liteshield run` has started it. */
#include "launcher/launcher.h"

#include "lib/confine/fail.h"

#include <unistd.h>

bool saver_finish(void) {
    if (plan->saver_fd < 0) {
        return true;
    }
    if (write(plan->saver_fd, "", 1) < 0) {
        return false;
    }
    /* It sends its messages, and then one byte if they are saved. */
    char answer[2 * PATH_MAX];
    ssize_t size;
    while ((size = read(plan->saver_fd, answer, sizeof answer)) > 1) {
        print_text(answer, (size_t)size);
    }
    return size == 1 && read(plan->saver_fd, answer, 1) == 0; /* It is gone before we are. */
}
