/*
 * A short spin before a thread sleeps on a channel whose other end is a guest's. If that runs on
 * another CPU, its answer comes sooner than a wake-up would. Each spin that fails doubles the
 * number of waits that go without one, so a busy machine hardly spins at all.
 */
#pragma once

#include "files/descriptions.h"

/* Repeats the attempt when the channel changes. Returns -EAGAIN if the caller has to sleep after
 * all. */
long spin_and_retry(const struct description *description, long (*attempt)(void *), void *context);
