#include "launcher/scheduling.h"

#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>

static const int kernel_policies[SCHEDULING_COUNT] = {
    [SCHEDULING_OTHER] = SCHED_OTHER, [SCHEDULING_BATCH] = SCHED_BATCH,
    [SCHEDULING_IDLE] = SCHED_IDLE,   [SCHEDULING_FIFO] = SCHED_FIFO,
    [SCHEDULING_RR] = SCHED_RR,
};

static void set_cpus(const struct plan_scheduling *scheduling) {
    cpu_set_t wanted;
    cpu_set_t available;
    cpu_set_t both;
    CPU_ZERO(&wanted);
    memcpy(&wanted, scheduling->cpus, scheduling->cpus_size);
    must(sched_getaffinity(0, sizeof available, &available), "list the CPUs");
    CPU_AND(&both, &wanted, &available);
    if (!CPU_EQUAL(&both, &wanted)) {
        fail("list only CPUs that `taskset -cp $$` shows",
             "scheduling.cpus has a CPU that the caller may not use (%s)", scheduling->origin);
    }
    must(sched_setaffinity(0, sizeof wanted, &wanted), "choose the CPUs");
}

static void set_policy(const struct plan_scheduling *scheduling) {
    struct sched_param parameter = {.sched_priority =
                                        plan_is_real_time(plan) ? scheduling->priority + 1 : 0};
    bool is_nice = scheduling->has_priority && !plan_is_real_time(plan);
    if (sched_setscheduler(0, kernel_policies[scheduling->policy], &parameter) < 0 ||
        (is_nice && setpriority(PRIO_PROCESS, 0, scheduling->priority) < 0)) {
        fail(plan_is_real_time(plan) ? "start it as root, or with `ulimit -r` above the priority"
                                     : "start it as root, or ask for no more than the caller has",
             "cannot apply `scheduling`: %s (%s)", strerror(errno), scheduling->origin);
    }
    must(setrlimit(RLIMIT_NICE, &(struct rlimit){0, 0}), "keep the priority from rising");
}

void scheduling_apply(void) {
    if (plan->scheduling.cpus_size) {
        set_cpus(&plan->scheduling);
    }
    if (plan->scheduling.has_policy) {
        set_policy(&plan->scheduling);
    }
}
