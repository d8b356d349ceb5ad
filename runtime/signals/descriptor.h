/*
 * Signal descriptors. The kernel tells nobody when a blocked signal arrives, so those who cause one
 * say so: a guest that sends it, and the housekeeper for timers, ended children and forwarded
 * signals.
 */
#pragma once

/* Has every signal descriptor looked at again. It costs one load if the sandbox never had any. */
void signal_descriptors_raise(void);
