/* `scheduling`. The launcher takes it on first, and every process of the sandbox inherits it. */
#pragma once

/* Fails the sandbox if the caller may not have it. */
void scheduling_apply(void);
