/* GDB's own numbers for signals. Core uses them too, to say how the workload ended. */
#pragma once

enum {
    GDB_SIGNAL_UNKNOWN = 143
};

static inline int gdb_signal_number(int number) {
    static const unsigned char classic[] = {0,  1,  2,  3,  4,  5,   6,  10, 8,  9,  30,
                                            11, 31, 13, 14, 15, 143, 20, 19, 17, 18, 21,
                                            22, 16, 24, 25, 26, 27,  28, 23, 32, 12, 77};
    if (number < 0 || number > 64) {
        return GDB_SIGNAL_UNKNOWN;
    }
    if (number < (int)sizeof classic) {
        return classic[number];
    }
    return number == 64 ? 78 : number + 12;
}
