/*
 * Lets the sanitiser see inside the stack's memory, and spares an input the cost of reserving it.
 * The linker redirects the stack's allocations, its reads of the link and its random numbers here.
 */
#pragma once

#include "steps.h"

/* Once. From then on a failure of the stack, such as an assertion of lwIP's, is a finding. */
void stack_memory_setup(void);

/* For each input. The sanitiser's heap takes the place of the stack's own unless the seed is odd.
 */
void stack_memory_begin(uint32_t seed);

/* A step after which some allocations succeed, and the next ones fail. */
void stack_memory_run_short(struct input *step);

/* Frees what the input has left. */
void stack_memory_end(void);
