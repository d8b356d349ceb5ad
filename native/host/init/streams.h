/* The workload holds the caller's standard streams themselves, and so whatever they lead to. */
#pragma once

/* In init, while the host's files are in sight. Fails the sandbox if a stream is a way out. */
void streams_confine(void);
