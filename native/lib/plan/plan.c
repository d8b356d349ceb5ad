/* Cuts a plan into records, and checks that they make a whole one. */
#include "lib/plan/plan.h"

#include "lib/confine/fail.h"
#include "lib/plan/records.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_PLAN_SIZE = 256 * 1024 * 1024,
};

static const char magic[8] = "LSPLAN1\n";

static struct record_reader read_whole_file(int fd) {
    struct stat status;
    must(fstat(fd, &status), "read the plan");
    require(status.st_size <= MAX_PLAN_SIZE, "it is too large");
    struct record_reader reader = {.left = (size_t)status.st_size};
    reader.next = must_allocate(reader.left, 1);
    require(must(pread(fd, reader.next, reader.left, 0), "read the plan") == status.st_size,
            "it changed while it was read");
    return reader;
}

static bool has_process(const struct plan *plan, enum process_role role) {
    bool is_host = plan->engine == ENGINE_HOST;
    switch (role) {
    case ROLE_FS:
        return !is_host;
    case ROLE_NET:
        return !is_host && plan_needs_net(plan);
    case ROLE_NAT:
        return plan_needs_nat(plan);
    case ROLE_BROKER:
        return is_host;
    default:
        return true;
    }
}

void plan_read(int fd, struct plan *plan) {
    struct record_reader file = read_whole_file(fd);
    plan_parse(file.next, file.left, plan);
}

void plan_parse(char *bytes, size_t size, struct plan *plan) {
    struct record_reader reader = {.left = size};
    reader.next = bytes;
    require(memcmp(take_bytes(&reader, sizeof magic), magic, sizeof magic) == 0,
            "it does not start like one");

    struct field fields[MAX_FIELDS];
    struct record_counts counts = {0};
    for (struct record_reader counter = reader; counter.left > 0;) {
        take_record(&counter, fields);
        record_count(&counts, fields[0].bytes);
    }
    records_prepare(plan, &counts);
    plan->pins = must_allocate(counts.total, sizeof *plan->pins);
    while (reader.left > 0) {
        record_read(plan, fields, take_record(&reader, fields));
    }
    plan->identities.count = (uint32_t)plan->user_count;

    require(plan->workdir && plan->hostname && plan->network_origin && plan->digest &&
                (plan->operations || plan->engine == ENGINE_HOST),
            "a record is missing");
    for (int role = 0; role < ROLE_COUNT; role++) {
        require(plan->filters[role].len > 0 || !has_process(plan, role), "a filter is missing");
    }
}
