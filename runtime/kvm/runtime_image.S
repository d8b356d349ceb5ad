/* The runtime's file, inside the monitor's. Aligned, so that its segments can be mapped from there. */
    .section .rodata
    .p2align 12
    .globl runtime_image
    .hidden runtime_image
runtime_image:
    .incbin IMAGE
    .p2align 12

    .section .note.GNU-stack, "", @progbits
