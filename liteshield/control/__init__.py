"""The Unix sockets through which a supervisor, a monitor or a debugger is given orders."""
