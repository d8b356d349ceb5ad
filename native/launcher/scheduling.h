/* `scheduling`. The launcher takes it on first, and every process of the sandbox inherits it. */
#pragma once

/* Fails the sandbox if the caller may not have it. */
void scheduling_apply(void);

/* For the workload: in real time it runs one step below those that have to be able to end it. */
void scheduling_yield_to_launcher(void);
