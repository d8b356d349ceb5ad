/* A label that the runtime's C code can name. */
.macro symbol name
    .globl \name
    .hidden \name
\name:
.endm
