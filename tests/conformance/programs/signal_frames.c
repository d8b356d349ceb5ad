// Faults, alternate stacks and the context that a handler sees and changes.
#include "harness.h"

#include <setjmp.h>
#include <ucontext.h>

enum {
    STACK_SIZE = 64 * 1024,
    STACK_AUTODISARM = INT32_MIN
};

static sigjmp_buf recovery;
static char *alternate;
static char *guarded;

static void install_alternate_stack(int flags) {
    alternate = map_anonymous(STACK_SIZE);
    stack_t stack = {.ss_sp = alternate, .ss_size = STACK_SIZE, .ss_flags = flags};
    MUST(sigaltstack(&stack, NULL));
}

static void report_stack(int number) {
    stack_t stack;
    char *here = (char *)&stack;
    MUST(sigaltstack(NULL, &stack));
    say("signal %d: on the alternate stack %d, flags %#x, size %zu", number,
        here > alternate && here < alternate + STACK_SIZE, stack.ss_flags, stack.ss_size);
}

static void report_and_nest(int number) {
    report_stack(number);
    stack_t disabled = {.ss_flags = SS_DISABLE};
    SHOW(sigaltstack(&disabled, NULL));
    MUST(raise(SIGUSR2));
}

CASE(only_onstack_handlers_switch_stacks) {
    handle(SIGUSR1, report_stack, SA_ONSTACK);
    handle(SIGUSR2, report_stack, 0);
    MUST(raise(SIGUSR1));
    install_alternate_stack(0);
    MUST(raise(SIGUSR1));
    MUST(raise(SIGUSR2));
    handle(SIGUSR1, report_and_nest, SA_ONSTACK);
    MUST(raise(SIGUSR1));
}

CASE(an_autodisarm_stack_is_off_inside_the_handler) {
    install_alternate_stack(STACK_AUTODISARM);
    handle(SIGUSR1, report_stack, SA_ONSTACK);
    MUST(raise(SIGUSR1));
    report_stack(0);
}

CASE(sigaltstack_checks_its_arguments) {
    stack_t small = {.ss_sp = map_anonymous(PAGE), .ss_size = 100};
    stack_t odd = {.ss_sp = map_anonymous(STACK_SIZE), .ss_size = STACK_SIZE, .ss_flags = 0x40};
    SHOW(sigaltstack(&small, NULL));
    SHOW(sigaltstack(&odd, NULL));
    SHOW(sigaltstack(bad_pointer(), NULL));
    SHOW(sigaltstack(NULL, bad_pointer()));
}

static void *report_from_thread(void *unused) {
    report_stack(0);
    return unused;
}

static void report_from_child(void) {
    MUST(raise(SIGUSR1));
}

CASE(children_inherit_the_alternate_stack_and_threads_do_not) {
    install_alternate_stack(0);
    handle(SIGUSR1, report_stack, SA_ONSTACK);
    run_in_child(report_from_child);
    join_thread(start_thread(report_from_thread, NULL));
}

static void jump_out(int number) {
    siglongjmp(recovery, number);
}

// NOLINTNEXTLINE(misc-no-recursion)
static long recurse(long depth, const volatile char *outer) {
    volatile char frame[PAGE];
    frame[0] = outer[0];
    return depth > MEBIBYTE ? 0 : recurse(depth + 1, frame) + frame[0];
}

static void overflow_stack(void) {
    SHOW(recurse(0, ""));
}

CASE(stack_overflow_is_caught_only_on_an_alternate_stack) {
    handle(SIGSEGV, jump_out, SA_ONSTACK);
    run_in_child(overflow_stack);
    install_alternate_stack(0);
    if (sigsetjmp(recovery, 1) == 0) {
        overflow_stack();
    }
    report_stack(0);
}

CASE(a_handler_can_longjmp_out_of_faults) {
    handle(SIGSEGV, jump_out, 0);
    guarded = bad_pointer();
    (void)sigsetjmp(recovery, 1);
    if (signals_seen++ < 200) {
        *(volatile char *)guarded = 1;
    }
    SHOW(signals_seen);
    SHOW(is_blocked(SIGSEGV));
}

CASE(a_handler_can_longjmp_out_of_a_blocked_read) {
    static int ends[2];
    MUST(pipe(ends));
    handle(SIGALRM, jump_out, SA_RESTART);
    (void)sigsetjmp(recovery, 1);
    if (signals_seen++ < HOT) {
        ualarm(1000, 0);
        show_read(ends[0]);
    }
    MUST(write(ends[1], "usable", 6));
    show_read(ends[0]);
    MUST(close(ends[0]));
    show_poll(ends[1]);
}

static void repair_page(int number, siginfo_t *info, void *context) {
    (void)context;
    say("signal %d, code %d, offset %td", number, info->si_code, (char *)info->si_addr - guarded);
    MUST(mprotect(guarded, PAGE, PROT_READ | PROT_WRITE));
}

CASE(a_handler_can_repair_a_fault_and_retry) {
    handle_with_info(SIGSEGV, repair_page, 0);
    guarded = bad_pointer();
    SHOW(access(guarded, F_OK));
    ((volatile char *)guarded)[12] = 5;
    SHOW(((volatile char *)guarded)[12]);
}

// Each faulting instruction below is two bytes long.
static void step_over(int number, siginfo_t *info, void *pointer) {
    ucontext_t *context = pointer;
    greg_t *registers = context->uc_mcontext.gregs;
    say("signal %d, code %d, rdx %lld", number, info->si_code, registers[REG_RDX]);
    registers[REG_RIP] += 2;
    registers[REG_RAX] = 1000 + number;
}

CASE(a_handler_can_edit_registers) {
    handle_with_info(SIGSEGV, step_over, 0);
    handle_with_info(SIGILL, step_over, 0);
    handle_with_info(SIGFPE, step_over, 0);
    long result = 0;
    __asm__ volatile("movl (%%rcx), %%eax" : "=a"(result) : "c"(bad_pointer()), "d"(1L));
    SHOW(result);
    __asm__ volatile("ud2" : "=a"(result) : "d"(2L));
    SHOW(result);
    __asm__ volatile("divl %%ecx" : "+a"(result) : "c"(0), "d"(3L));
    SHOW(result);
}

static void edit_saved_mask(int number, siginfo_t *info, void *pointer) {
    (void)number;
    (void)info;
    ucontext_t *context = pointer;
    SHOW(sigismember(&context->uc_sigmask, SIGTERM));
    SHOW(sigismember(&context->uc_sigmask, SIGUSR1));
    sigdelset(&context->uc_sigmask, SIGTERM);
    sigaddset(&context->uc_sigmask, SIGUSR2);
    sigaddset(&context->uc_sigmask, SIGSYS);
}

CASE(a_handler_can_edit_the_mask_that_returns) {
    handle_with_info(SIGUSR1, edit_saved_mask, 0);
    block(SIGTERM);
    MUST(kill(getpid(), SIGUSR1));
    SHOW(access(".", F_OK));
    SHOW(is_blocked(SIGTERM));
    SHOW(is_blocked(SIGUSR2));
    SHOW(is_blocked(SIGSYS));
}

static void fault_while_blocked(void) {
    handle(SIGSEGV, count_signal, 0);
    block(SIGSEGV);
    *(volatile char *)bad_pointer() = 1;
}

static void fault_while_ignored(void) {
    handle(SIGSEGV, SIG_IGN, 0);
    *(volatile char *)bad_pointer() = 1;
}

CASE(a_blocked_or_ignored_fault_kills) {
    run_in_child(fault_while_blocked);
    run_in_child(fault_while_ignored);
}

__attribute__((naked)) static void own_restorer(void) {
    __asm__("mov $15, %eax\n"
            "syscall");
}

CASE(a_program_can_bring_its_own_restorer) {
    _Static_assert(SYS_rt_sigreturn == 15, "own_restorer spells the number out");
    enum {
        HAS_RESTORER = 0x04000000
    };
    struct {
        void (*handler)(int);
        unsigned long flags;
        void (*restorer)(void);
        unsigned long mask;
    } action = {count_signal, HAS_RESTORER, own_restorer, 0};
    MUST(syscall(SYS_rt_sigaction, SIGUSR1, &action, NULL, 8));
    for (int turn = 0; turn < HOT; turn++) {
        MUST(kill(getpid(), SIGUSR1));
    }
    SHOW(signals_seen);
}

static ucontext_t main_context;
static ucontext_t side_context;

static void run_coroutine(void) {
    for (;;) {
        signals_seen += access(".", F_OK) == 0;
        MUST(swapcontext(&side_context, &main_context));
    }
}

CASE(coroutines_make_calls_on_their_own_stacks) {
    MUST(getcontext(&side_context));
    side_context.uc_stack = (stack_t){.ss_sp = map_anonymous(STACK_SIZE), .ss_size = STACK_SIZE};
    makecontext(&side_context, run_coroutine, 0);
    for (int turn = 0; turn < HOT; turn++) {
        MUST(swapcontext(&main_context, &side_context));
    }
    SHOW(signals_seen);
}
