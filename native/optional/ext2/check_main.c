/* The program behind `liteshield volume check`. Its arguments are IMAGE [--repair]. */
#include "lib/confine/fail.h"
#include "optional/ext2/image.h"

#include <string.h>

int main(int argc, char **argv) {
    if (argc < 2) {
        fail(NULL, "name the volume to check");
    }
    volumes_check_main(argv[1], argc > 2 && strcmp(argv[2], "--repair") == 0);
}
