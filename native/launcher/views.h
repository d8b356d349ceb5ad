/* Views whose content depends on who launches the sandbox and where, so no bundle can hold it. */
#pragma once

#include "lib/plan/plan.h"

/* Turns each generated mount into a view with its content. */
void views_generate(struct plan *source);
