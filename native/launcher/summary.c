#include "launcher/summary.h"

#include "launcher/isolation.h"
#include "launcher/links.h"
#include "launcher/losses.h"
#include "lib/confine/fail.h"
#include "lib/confine/pinned.h"
#include "lib/reports/event_log.h"
#include "lib/reports/json.h"
#include "lib/service/outcome.h"
#include "lib/service/service.h"
#include "lib/service/standard_error.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int directory = -1;
static const struct pinned_call *create_draft;
static const struct pinned_call *discard_draft;
static const struct pinned_call *publish_draft;

static _Noreturn void refuse(const char *cause) {
    fail("give --report a regular file in a folder that exists and is writable",
         "cannot write %s: %s", plan->report_path, cause);
}

void summary_prepare(void) {
    if (!plan->report_path) {
        return;
    }
    const char *name = basename(must_copy(plan->report_path));
    directory = links_open(dirname(must_copy(plan->report_path)), O_PATH | O_DIRECTORY, "--report");
    struct stat status;
    bool exists = directory >= 0 && fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (directory < 0 || (!exists && errno != ENOENT)) {
        refuse(strerror(errno));
    }
    if (exists && !S_ISREG(status.st_mode)) {
        refuse("it is not a regular file");
    }

    uint64_t number;
    char draft_name[32];
    must(getrandom(&number, sizeof number, GRND_INSECURE), "name the report's draft");
    (void)snprintf(draft_name, sizeof draft_name, ".liteshield-%016" PRIx64, number);
    mode_t mask = umask(0);
    umask(mask);
    struct open_how how = {.flags = O_WRONLY | O_CREAT | O_EXCL,
                           .mode = exists ? status.st_mode & 0666 : 0666 & ~mask};
    long draft = pin_text(draft_name);
    create_draft = pin_call((struct pinned_call){
        SYS_openat2, {directory, draft, pin_bytes(&how, sizeof how), sizeof how}});
    discard_draft = pin_call((struct pinned_call){SYS_unlinkat, {directory, draft}});
    publish_draft = pin_call(
        (struct pinned_call){SYS_renameat2, {directory, draft, directory, pin_text(name)}});

    int trial = (int)pinned_make(create_draft);
    if (trial < 0) {
        refuse(strerror(errno));
    }
    close(trial);
    pinned_make(discard_draft);
}

int summary_directory(void) {
    return directory;
}

static bool write_summary(int fd, const struct summary *summary) {
    static const char *const reasons[] = {"", "exit", "timeout", "oom", "violation", "error"};
    json_add("{\"version\": 1, \"exit\": %d, \"reason\": \"%s\", \"cpu_seconds\": %" PRIu64
             ".%06" PRIu64 ", \"peak_memory_bytes\": %" PRIu64 ", \"limits_reached\": [",
             summary->exit, reasons[summary->reason], summary->cpu_micros / 1000000,
             summary->cpu_micros % 1000000, summary->peak_memory);
    const char *separator = "";
    for (int kind = 0; kind < LIMIT_COUNT; kind++) {
        if (summary->limits_met >> kind & 1) {
            json_add("%s\"%s\"", separator, limit_names[kind]);
            separator = ", ";
        }
    }
    json_add("], \"confinement\": %s, \"violations\": [", isolation_layers_as_json());
    if (!json_write(fd) || !event_log_write_totals(fd)) {
        return false;
    }
    json_add("], \"dropped_events\": %" PRIu64 ", \"late_messages\": %" PRIu64,
             atomic_load(&outcome->dropped_reports), standard_error_late_messages());
    if (!losses_write(fd)) {
        return false;
    }
    json_add("}\n");
    return json_write(fd);
}

bool summary_write(const struct summary *summary) {
    if (!create_draft) {
        return true;
    }
    int fd = (int)pinned_make(create_draft);
    if (fd >= 0 && write_summary(fd, summary) && fsync(fd) == 0 &&
        pinned_make(publish_draft) == 0) {
        return true;
    }
    char text[2 * PATH_MAX];
    (void)snprintf(text, sizeof text, "cannot write %s: %s", plan->report_path,
                   strerrordesc_np(errno));
    print_message("error", text, NULL);
    pinned_make(discard_draft);
    return false;
}
