#include "verdict.h"

#include "dispatch.h"
#include "requests.h"
#include "tables.h"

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

/* Every refusal is counted. Reports thin out, so that a loop of them stays cheap. */
static void report_refusal(uint32_t number, int condition) {
    uint32_t earlier = atomic_fetch_add(&shared->reports.refusals[number], 1);
    if (is_news_for_command(number) || (earlier & (earlier + 1)) == 0 ||
        shared->boot.kill_on_violation) {
        report_detailed(REPORT_REFUSED, condition, "");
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
        report_refusal(number, condition);
    }
    if (verdict & VERDICT_AUDITED) {
        return 0;
    }
    return probe ? -ENOSYS : -EPERM;
}
