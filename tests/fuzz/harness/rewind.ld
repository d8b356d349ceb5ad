/* Gives the variables of the product, the harness and the target pages of their own: see rewind.h. */
SECTIONS {
    .rewound_data ALIGN(4096) : {
        rewound_data_start = .;
        build/fuzz/*.a:*(.data .data.rel .data.rel.local)
        build/fuzz/*.o(.data .data.rel .data.rel.local)
        . = ALIGN(4096);
        rewound_data_end = .;
    }
}
INSERT BEFORE .data;

SECTIONS {
    .rewound_zeros ALIGN(4096) (NOLOAD) : {
        rewound_zeros_start = .;
        build/fuzz/*.a:*(.bss)
        build/fuzz/*.o(.bss)
        . = ALIGN(4096);
        rewound_zeros_end = .;
    }
}
INSERT AFTER .bss;
