/*
 * A template is the body of an entry: records in the plan's framing, which liteshield/cache/
 * writes and describes. Some state a fact about the host that the plan rests on. The others each
 * give the next part of the plan, from the entry itself, from the request or from a policy's file.
 */
#pragma once

#include "command/request.h"
#include "lib/plan/framing.h"

struct filled_template {
    const char *launcher;
    struct buffer files; /* the contents of the policy's files, one after the other */
    struct buffer plan;
};

/*
 * Fails if a fact no longer holds. The template must be authentic. The caller has still to check
 * `files`, of which this compares only the sizes.
 */
bool template_fill(struct record_reader template, const struct run_request *request,
                   struct filled_template *filled);
