/* Gives what guides and measures a run pages of its own, so that child processes can share them. */
SECTIONS {
    . = ALIGN(4096);
    .comparisons : { feedback_start = .; *(.bss._ZN6fuzzer3TPCE) }
    __sancov_cntrs : { *(__sancov_cntrs) }
    __llvm_prf_cnts : { *(__llvm_prf_cnts) }
    .feedback_end ALIGN(4096) : { feedback_end = .; BYTE(0) }
}
INSERT AFTER .data;
