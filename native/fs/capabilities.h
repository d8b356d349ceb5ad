/* The capabilities that fs keeps after set-up. */
#pragma once

/* Drops the others. Each thread has its own, and passes them on to those that it starts. */
void capabilities_drop(void);
