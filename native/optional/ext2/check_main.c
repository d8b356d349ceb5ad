/* The program behind `liteshield volume check`. It takes IMAGE [--repair] [--no-namespaces]. */
#include "lib/confine/fail.h"
#include "lib/confine/landlock.h"
#include "lib/confine/layers.h"
#include "optional/ext2/image.h"

#include <string.h>

static bool has_option(char **options, const char *option) {
    while (*options && strcmp(*options, option) != 0) {
        options++;
    }
    return *options != NULL;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fail(NULL, "name the volume to check");
    }
    layers = (struct layers){.has_namespaces = !has_option(argv + 2, "--no-namespaces"),
                             .landlock_abi = landlock_find_abi()};
    if (!layers.has_namespaces && layers.landlock_abi < ABI_WITH_SCOPES) {
        fail(NULL, "checking a volume takes namespaces or Landlock's scopes");
    }
    volumes_check_main(argv[1], has_option(argv + 2, "--repair"));
}
