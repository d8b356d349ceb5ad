/* Gives what guides and measures a run pages of its own, so that child processes can share them. */
SECTIONS {
    . = ALIGN(4096);
    .comparisons : { feedback_start = .; *(.bss._ZN6fuzzer3TPCE) }
    __sancov_cntrs : { *(__sancov_cntrs) }
    __llvm_prf_cnts : { *(__llvm_prf_cnts) }
    .feedback_end ALIGN(4096) : { feedback_end = .; BYTE(0) }
}
INSERT AFTER .data;

/* Every target takes racing.c from its archive, since parts of the product report their loads there. */
EXTERN(__sanitizer_cov_load1)
