#pragma once

/* /proc/vmstat. Linux counts paging for the whole host only, so a sandbox's counters stay at 0. */
#define PAGING_TEXT "pgpgin 0\npgpgout 0\npswpin 0\npswpout 0\npgfault 0\npgmajfault 0\n"
