#include "lib/service/tuning.h"

#include "ipc/cpu.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <sched.h>
#include <time.h>

enum {
    CALIBRATION_NANOS = 100 * 1000
};

static uint64_t spin_ticks[TUNED_COUNT];

static uint64_t now_nanos(void) {
    struct timespec now;
    must(clock_gettime(CLOCK_MONOTONIC, &now), "read the clock");
    return (uint64_t)now.tv_sec * 1000 * 1000 * 1000 + (uint64_t)now.tv_nsec;
}

static uint64_t measure_ticks_per_micro(void) {
    uint64_t start = now_nanos();
    uint64_t first_tick = cpu_ticks();
    uint64_t elapsed = 0;
    while (elapsed < CALIBRATION_NANOS) {
        elapsed = now_nanos() - start;
    }
    return (cpu_ticks() - first_tick) * 1000 / elapsed;
}

static void check_cpus(enum tuned_service service) {
    const struct plan_tuning *tuning = &plan->tunings[service];
    cpu_set_t callers;
    must(sched_getaffinity(0, sizeof callers, &callers), "list the CPUs");
    for (uint32_t cpu = 0; cpu < MAX_TUNED_CPUS; cpu++) {
        if (bitmap_has(tuning->cpus, cpu) && !CPU_ISSET(cpu, &callers)) {
            fail("choose among those that `taskset -cp $$` lists",
                 "cannot run %s on CPU %u: the caller does not have it (%s)", tuned_names[service],
                 cpu, tuning->cpus_origin);
        }
    }
}

void tuning_check(void) {
    for (int service = 0; service < TUNED_COUNT; service++) {
        if (plan->tunings[service].cpus) {
            check_cpus(service);
        }
    }
}

void tuning_calibrate(void) {
    uint64_t ticks_per_micro = 0;
    for (int service = 0; service < TUNED_COUNT; service++) {
        const struct plan_tuning *tuning = &plan->tunings[service];
        if (tuning->spin_micros && !ticks_per_micro) {
            ticks_per_micro = measure_ticks_per_micro();
        }
        spin_ticks[service] = tuning->spin_micros * ticks_per_micro;
    }
}

void tuning_pin(enum tuned_service service) {
    const uint8_t *cpus = plan->tunings[service].cpus;
    if (cpus) {
        must(sched_setaffinity(0, MAX_TUNED_CPUS / 8, (const cpu_set_t *)cpus),
             "pin a service to its CPUs");
    }
}

uint64_t tuning_spin_ticks(enum tuned_service service) {
    return spin_ticks[service];
}

bool tuning_polls(enum tuned_service service, bool had_work) {
    static uint64_t last_work;
    if (spin_ticks[service] == 0) {
        return false;
    }
    uint64_t now = cpu_ticks();
    last_work = had_work ? now : last_work;
    return now - last_work < spin_ticks[service];
}
