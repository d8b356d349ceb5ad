/*
 * The cache of plans. Its folder may lie inside a writable mount, so a guest may have put anything
 * in an entry's place: no link is followed, and nothing in an entry is used before its tag has been
 * checked. Keyed hashes keep whoever lacks the key from forging an entry, or from testing a guess
 * at what it stands for. Nothing is encrypted.
 *
 *   name         a hash of the request's shape, of the caller and of this program's path
 *   tag          a hash of the name and of all that follows
 *   fingerprint  a hash of the name and of the policy's files
 *   template     see template.h
 *
 * In both functions, `own_path` is this program's real path and `arguments` follow `run`.
 */
#pragma once

#include "command/template.h"

/* Whatever goes wrong is a miss, and the compiler has the last word. */
bool cache_find(const char *own_path, char **arguments, struct filled_template *found);

/*
 * For Python, after a miss. Reads one record: a template, the policy's files and their plan. If a
 * hit would give that plan, it writes the folder and the name, each with a NUL, and then the entry.
 */
bool cache_sign(const char *own_path, char **arguments, int input, int output);
