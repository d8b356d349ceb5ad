/* The policy's `services`: which CPUs each runs on, and how long it polls before it sleeps. */
#pragma once

#include "lib/plan/plan.h"

/* In the launcher. Fails the sandbox if the caller may not use one of the CPUs. */
void tuning_check(void);

/* For set-up, in each program that asks for ticks or polls. */
void tuning_calibrate(void);

/* For set-up. Threads and processes that start later follow. */
void tuning_pin(enum tuned_service service);

/* 0 if the policy sets none. */
uint64_t tuning_spin_ticks(enum tuned_service service);

/* For a service's loop, once a turn: whether it should look for work without sleeping. */
bool tuning_polls(enum tuned_service service, bool had_work);
