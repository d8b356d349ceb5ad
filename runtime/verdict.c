#include "verdict.h"

#include "dispatch.h"
#include "requests.h"
#include "tables.h"
#include "text.h"

enum {
    PROGRAM_PATH_SIZE = 256,
};

static bool holds(const struct comparison *comparison, const struct registers *call) {
    const uint64_t arguments[] = {call->rdi, call->rsi, call->rdx, call->r10, call->r8, call->r9};
    return comparison_holds(comparison, arguments[comparison->index % MAX_COMPARISONS]);
}

static bool matches(const struct condition *condition, const struct registers *call) {
    for (uint32_t i = 0; i < condition->count; i++) {
        if (!holds(&condition->comparisons[i], call)) {
            return false;
        }
    }
    return true;
}

/* The index of a condition that explains why the call is refused, or -1 if it is allowed. */
static int find_objection(const struct registers *call, uint32_t number) {
    int unmet = -1;
    bool allowed = false;
    for (uint32_t i = 0; i < shared->boot.condition_count; i++) {
        const struct condition *condition = &shared->boot.conditions[i];
        if (condition->syscall != number) {
            continue;
        }
        bool matched = matches(condition, call);
        if (condition->blocks && matched) {
            return (int)i;
        }
        if (!condition->blocks) {
            allowed |= matched;
            unmet = unmet < 0 ? (int)i : unmet;
        }
    }
    return allowed ? -1 : unmet;
}

/* Whoever has started a command wants its denials, whatever others have met before. */
static bool is_news_for_command(uint32_t number) {
    static bool was_refused[SYSCALL_LIMIT] RARELY_USED;
    bool is_first = current_process()->record->command && !was_refused[number];
    was_refused[number] = true;
    return is_first;
}

/* Empty unless the call would start a program, whose path fits. */
static void copy_program(const struct registers *call, uint32_t number,
                         char path[PROGRAM_PATH_SIZE]) {
    long length = -1;
    if (number == SYS_execve || number == SYS_execveat) {
        guest_ptr named = number == SYS_execve ? call->rdi : call->rsi;
        length = guarded_copy_text(path, named, PROGRAM_PATH_SIZE);
    }
    if (length < 0 || length == PROGRAM_PATH_SIZE) {
        path[0] = '\0';
    }
}

static bool is_another_program(const char *path) {
    static uint64_t last_hash RARELY_USED;
    uint64_t hash = hash_text(0, path, strlen(path));
    bool differs = hash != last_hash;
    last_hash = hash;
    return differs;
}

/* Every refusal is counted. Reports thin out, so that a loop of them stays cheap. */
static void report_refusal(const struct registers *call, uint32_t number, int condition) {
    char program[PROGRAM_PATH_SIZE];
    copy_program(call, number, program);
    bool is_new_program = program[0] && is_another_program(program);
    uint32_t earlier = atomic_fetch_add(&shared->reports.refusals[number], 1);
    if (is_news_for_command(number) || is_new_program || (earlier & (earlier + 1)) == 0 ||
        shared->boot.kill_on_violation) {
        report_detailed(REPORT_REFUSED, condition, program);
    }
}

long verdict_apply(const struct registers *call, uint32_t number) {
    uint8_t verdict = shared->boot.verdicts[number];
    bool probe = syscall_table[number].probe;
    int condition = verdict & VERDICT_CONDITIONAL ? find_objection(call, number) : -1;
    if (verdict & VERDICT_CONDITIONAL && condition < 0) {
        return 0;
    }
    if (!probe || verdict & VERDICT_BY_NAME) {
        report_refusal(call, number, condition);
    }
    if (verdict & VERDICT_AUDITED) {
        return 0;
    }
    return probe ? -ENOSYS : -EPERM;
}
