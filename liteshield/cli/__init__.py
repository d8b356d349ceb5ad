"""The command line. Only this package prints."""

# The script of `liteshield completion` asks through this.
COMPLETION_VARIABLE = "_LITESHIELD_COMPLETE"
