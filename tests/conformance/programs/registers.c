// A syscall changes only rax, rcx and r11, and no memory that it was not given.
//
// The probes use the two instruction shapes that the runtime patches, and run often enough to
// pass through both the trap and the patch.
#include "harness.h"

#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <sys/auxv.h>
#include <xmmintrin.h>

enum {
    RED_ZONE_WORDS = 16,
    VECTOR_BYTES = 16 * 32
};

static void *argument_path = ".";

CASE(general_registers_survive) {
    int intact = 0;
    for (long turn = 0; turn < HOT; turn++) {
        register long r8 __asm__("r8") = turn + 8;
        register long r9 __asm__("r9") = turn + 9;
        register long r10 __asm__("r10") = turn + 10;
        register long r12 __asm__("r12") = turn + 12;
        register long r13 __asm__("r13") = turn + 13;
        register long r14 __asm__("r14") = turn + 14;
        register long r15 __asm__("r15") = turn + 15;
        long rbx = turn + 1;
        long rdx = turn + 2;
        long rsi = F_OK;
        void *rdi = argument_path;
        long result = 0;
        __asm__ volatile("mov %[number], %%eax\n"
                         "syscall"
                         : "=a"(result), "+b"(rbx), "+d"(rdx), "+S"(rsi), "+D"(rdi), "+r"(r8),
                           "+r"(r9), "+r"(r10), "+r"(r12), "+r"(r13), "+r"(r14), "+r"(r15)
                         : [number] "i"(SYS_access)
                         : "rcx", "r11", "memory");
        intact += result == 0 && rbx == turn + 1 && rdx == turn + 2 && rsi == F_OK &&
                  rdi == argument_path && r8 == turn + 8 && r9 == turn + 9 && r10 == turn + 10 &&
                  r12 == turn + 12 && r13 == turn + 13 && r14 == turn + 14 && r15 == turn + 15;
    }
    CHECK(intact == HOT);
}

CASE(flags_survive) {
    int intact = 0;
    for (int turn = 0; turn < HOT; turn++) {
        bool carry = false;
        __asm__ volatile("bt $0, %[turn]\n"
                         "mov %[number], %%eax\n"
                         "syscall"
                         : "=@ccc"(carry)
                         : [turn] "r"(turn), [number] "i"(SYS_getpid)
                         : "rax", "rcx", "r11");
        intact += carry == turn % 2;
    }
    CHECK(intact == HOT);
}

CASE(a_comparison_after_the_call_sees_its_result) {
    int right = 0;
    for (int turn = 0; turn < HOT; turn++) {
        long number = turn % 2 == 0 ? SYS_getpid : SYS_close;
        bool failed = false;
        __asm__ volatile("syscall\n"
                         "cmp $-4096, %%rax"
                         : "=@cca"(failed), "+a"(number)
                         : "D"(CLOSED_FD)
                         : "rcx", "r11");
        right += failed == turn % 2;
    }
    CHECK(right == HOT);
}

CASE(a_jump_straight_to_a_hot_syscall_instruction_works) {
    int right = 0;
    for (int turn = 0; turn < 2 * HOT; turn++) {
        long result = SYS_getuid;
        __asm__ volatile("test %[jump], %[jump]\n"
                         "jnz 1f\n"
                         "mov %[number], %%eax\n"
                         "1: syscall"
                         : "+a"(result)
                         : [jump] "r"(turn / HOT), [number] "i"(SYS_getpid)
                         : "rcx", "r11", "cc");
        right += result == (turn < HOT ? getpid() : (long)getuid());
    }
    CHECK(right == 2 * HOT);
}

// Fills the 128 bytes under the stack pointer, makes the call, and counts the words that changed.
static long red_zone_damage(long number, long first, long second) {
    long damage = 0;
    __asm__ volatile("sub $256, %%rsp\n"
                     "mov %[words], %%ecx\n"
                     "1: mov %%rcx, -136(%%rsp,%%rcx,8)\n"
                     "loop 1b\n"
                     "syscall\n"
                     "cmp $-4096, %%rax\n"
                     "mov %[words], %%ecx\n"
                     "2: cmp %%rcx, -136(%%rsp,%%rcx,8)\n"
                     "je 3f\n"
                     "inc %[damage]\n"
                     "3: loop 2b\n"
                     "add $256, %%rsp"
                     : [damage] "+r"(damage), "+a"(number)
                     : "D"(first), "S"(second), [words] "i"(RED_ZONE_WORDS)
                     : "rcx", "r11", "cc", "memory");
    return damage;
}

CASE(the_red_zone_survives_calls_and_signals) {
    handle(SIGUSR1, count_signal, 0);
    long damage = 0;
    for (int turn = 0; turn < HOT; turn++) {
        damage += red_zone_damage(SYS_access, (long)argument_path, F_OK);
        damage += red_zone_damage(SYS_kill, getpid(), SIGUSR1);
    }
    CHECK(damage == 0);
    SHOW(signals_seen);
}

CASE(a_call_needs_no_stack) {
    char *unusable = (char *)bad_pointer() + PAGE;
    int right = 0;
    for (int turn = 0; turn < HOT; turn++) {
        long result = 0;
        __asm__ volatile("xchg %[stack], %%rsp\n"
                         "mov %[number], %%eax\n"
                         "syscall\n"
                         "xchg %[stack], %%rsp"
                         : "=&a"(result), [stack] "+r"(unusable)
                         : [number] "i"(SYS_access), "D"(argument_path), "S"(F_OK)
                         : "rcx", "r11", "memory");
        right += result == 0;
    }
    CHECK(right == HOT);
}

static bool vectors_survive(long number, long first, long second) {
    unsigned char before[VECTOR_BYTES];
    unsigned char after[VECTOR_BYTES] = {0};
    for (int index = 0; index < VECTOR_BYTES; index++) {
        before[index] = index % 255 + 1;
    }
    __asm__ volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
                     "vmovdqu 32*\\n(%[before]), %%ymm\\n\n"
                     ".endr\n"
                     "syscall\n"
                     "cmp $-4096, %%rax\n"
                     ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
                     "vmovdqu %%ymm\\n, 32*\\n(%[after])\n"
                     ".endr"
                     : "+a"(number)
                     : "D"(first), "S"(second), [before] "r"(before), [after] "r"(after)
                     : "rcx", "r11", "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5",
                       "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14",
                       "xmm15");
    return memcmp(before, after, VECTOR_BYTES) == 0;
}

static void wipe_vectors(int number) {
    __asm__ volatile("vzeroall");
    count_signal(number);
}

CASE(avx_registers_survive_calls_and_handlers) {
    if (!__builtin_cpu_supports("avx")) {
        skip("a CPU with AVX");
    }
    handle(SIGUSR1, wipe_vectors, 0);
    handle(SIGALRM, wipe_vectors, 0);
    tick_every(1000);
    int intact = 0;
    for (int turn = 0; turn < HOT; turn++) {
        intact += vectors_survive(SYS_access, (long)argument_path, F_OK);
        intact += vectors_survive(SYS_kill, getpid(), SIGUSR1);
        intact += vectors_survive(SYS_pause, 0, 0);
    }
    CHECK(intact == 3 * HOT);
}

CASE(a_vforks_child_inherits_the_avx_registers) {
    if (!__builtin_cpu_supports("avx")) {
        skip("a CPU with AVX");
    }
    const uint64_t before[4] = {1, 2, 3, 4};
    uint64_t in_child[4] = {0};
    long child = SYS_vfork;
    __asm__ volatile("vmovdqu %[before], %%ymm9\n"
                     "syscall\n"
                     "test %%eax, %%eax\n"
                     "jnz 1f\n"
                     "vmovdqu %%ymm9, %[in_child]\n"
                     "mov %[exit], %%eax\n"
                     "syscall\n"
                     "1:"
                     : "+a"(child), [in_child] "+m"(in_child)
                     : [before] "m"(before), [exit] "i"(SYS_exit), "D"(0)
                     : "rcx", "r11", "cc", "xmm9");
    show_exit((pid_t)child);
    CHECK(memcmp(before, in_child, sizeof before) == 0);
}

static void change_rounding(int number) {
    say("signal %d starts with rounding %#x", number, _MM_GET_ROUNDING_MODE());
    _MM_SET_ROUNDING_MODE(_MM_ROUND_DOWN);
}

static void print_rounding(void) {
    say("rounding %#x", _MM_GET_ROUNDING_MODE());
}

CASE(the_rounding_mode_is_reset_for_handlers_and_restored) {
    handle(SIGUSR1, change_rounding, 0);
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    MUST(kill(getpid(), SIGUSR1));
    print_rounding();
    run_in_child(print_rounding);
}

static void *print_rounding_in_thread(void *unused) {
    print_rounding();
    return unused;
}

CASE(a_new_thread_inherits_the_rounding_mode) {
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    join_thread(start_thread(print_rounding_in_thread, NULL));
}

static unsigned long gs_area[PAGE / sizeof(long)] = {1234};
static volatile unsigned long gs_in_handler;

static unsigned long gs_base(void) {
    unsigned long base;
    __asm__ volatile("rdgsbase %0" : "=r"(base));
    return base;
}

static void set_gs_base(unsigned long base) {
    __asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
}

static void need_gs_instructions(void) {
    if (!(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE)) {
        skip("FSGSBASE");
    }
}

static void note_gs(int number) {
    (void)number;
    gs_in_handler = gs_base();
}

static void show_gs_word(void) {
    unsigned long word;
    __asm__ volatile("mov %%gs:0, %0" : "=r"(word));
    SHOW(word);
}

static void *show_gs_word_and_clear_base(void *unused) {
    show_gs_word();
    MUST(syscall(SYS_arch_prctl, ARCH_SET_GS, 0));
    return unused;
}

CASE(arch_prctl_sets_a_gs_base_that_children_inherit) {
    unsigned long base = 1;
    need_gs_instructions();
    SHOW(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
    SHOW(base);
    SHOW(syscall(SYS_arch_prctl, ARCH_SET_GS, 1UL << 63));
    SHOW(syscall(SYS_arch_prctl, ARCH_GET_GS, bad_pointer()));
    SHOW(syscall(SYS_arch_prctl, ARCH_SET_GS, gs_area));
    run_in_child(show_gs_word);
    join_thread(start_thread(show_gs_word_and_clear_base, NULL));
    show_gs_word();
    SHOW(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
    CHECK(base == (unsigned long)gs_area);
}

CASE(a_gs_base_set_by_instruction_survives_calls_and_signals) {
    need_gs_instructions();
    const unsigned long bases[] = {(unsigned long)gs_area, 0, 1, gs_base()};
    handle(SIGUSR1, note_gs, 0);
    for (size_t i = 0; i < sizeof bases / sizeof *bases; i++) {
        set_gs_base(bases[i]);
        for (int turn = 0; turn < HOT; turn++) {
            REQUIRE(red_zone_damage(SYS_access, (long)argument_path, F_OK) == 0);
            REQUIRE(kill(getpid(), SIGUSR1) == 0);
            REQUIRE(gs_base() == bases[i] && gs_in_handler == bases[i]);
        }
        SHOW(i);
    }
}

CASE(a_gs_base_survives_signals_at_any_instruction) {
    need_gs_instructions();
    pid_t pid = getpid();
    handle(SIGALRM, count_signal, SA_RESTART);
    tick_every(200);
    for (unsigned long turn = 0; signals_seen < 500; turn++) {
        unsigned long base = (unsigned long)&gs_area[turn % 8];
        set_gs_base(base);
        REQUIRE(getpid() == pid && gs_base() == base);
    }
    tick_every(0);
    say("kept");
}
