#include "lib/confine/layers.h"

struct layers layers = {.has_namespaces = true};
