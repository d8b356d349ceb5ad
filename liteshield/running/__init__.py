"""From the options of one run to its plan. `liteshield run` fills them in from its flags, and a program by keyword."""
