/* The program of the net service, which service.c describes. */
#include "lib/service/handover.h"

int main(int argc, char **argv) {
    net_main(&handover_take(argc, argv)->net);
}
