/* Numbers that assembly and C share. thread.h checks the offset against the structure. */
#pragma once

#define THREAD_ATTENTION 48

/* A call's result if it has not begun: the guest makes it again. Linux calls it ERESTARTNOINTR. */
#define NOT_STARTED 513
