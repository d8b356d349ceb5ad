"""`make test` runs a sample of each trial here. `make test-faults` runs them at length."""

import os

AT_LENGTH = os.environ.get("LITESHIELD_TEST_FAULTS") == "all"
ENGINES = ("userspace", "host", "kvm")
SAMPLED_ENGINES = ENGINES if AT_LENGTH else ENGINES[:1]
