"""The format of an input that is several files: a line of options, the main file, and then each other with its name."""

SEPARATOR = b"\n\f"


def files(main, others=(), options=""):
    parts = [f"{name}\n{content}" for name, content in {options: main, **dict(others)}.items()]
    return SEPARATOR.join(part.encode() for part in parts)


def read_files(data, known_names):
    """The options, the main file, and those others that have one of the names."""
    (options, _, main), *others = (part.partition(b"\n") for part in data.split(SEPARATOR))
    named = {name.decode("latin-1"): content for name, _, content in others}
    return options.decode("latin-1").split(), main, {name: named[name] for name in named if name in known_names}
