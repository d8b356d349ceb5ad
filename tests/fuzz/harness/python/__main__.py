"""Runs a target that is written in Python. running.py puts a script that calls this where a C target's program lies.

Such a target is a module in targets/ with a function `start`. That is called once, in isolation, and returns the
function that tries one input. Whatever this one raises is a finding. The module also has `WORDS` that mean
something to the product, and `mutation`, which takes a `Mutator` and returns the function that changes an input.

The kind `checked` takes libFuzzer's arguments, and atheris guides it by the target's sources. The kind `measured` tries
the inputs that it is given, and prints the lines that they reach.
"""

import json
import os
import resource
import sys
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path

import atheris

from tests.fuzz.catalogue import TARGETS
from tests.fuzz.harness.python.isolation import WORKING_DIRECTORY, isolate
from tests.fuzz.harness.python.lines import LineCounter
from tests.fuzz.harness.python.mutation import Mutator

MOST_MEMORY = 1 << 30


def instrument_on_import(sources):
    """The import hook of atheris takes whole packages, which would slow down code that the target is not about."""
    paths, get_code = set(map(str, sources)), SourceFileLoader.get_code

    def get_instrumented_code(loader, name):
        code = get_code(loader, name)
        return atheris.patch_code(code, trace_dataflow=True) if loader.path in paths else code

    SourceFileLoader.get_code = get_instrumented_code


def load(target):
    module = import_module(f"tests.fuzz.targets.{target.name}")
    isolate()
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    return module


def fuzz(target, arguments):
    instrument_on_import(target.sources())
    seeds = target.seeds()
    module = load(target)
    mutator = Mutator(seeds, module.WORDS)
    change = module.mutation(mutator)

    def mutate(data, longest, seed):
        mutator.random.seed(seed)
        return change(data)[:longest]

    # An input may time out while its target is in another folder.
    options = [target.name, f"-artifact_prefix={WORKING_DIRECTORY}/", *arguments]
    atheris.Setup(options, module.start(), custom_mutator=mutate)
    atheris.Fuzz()


def measure(target, folder):
    output = sys.stdout
    with LineCounter(target.sources()) as counter:
        try_input = load(target).start()
        for path in sorted(Path(folder).iterdir()):
            try_input(path.read_bytes())
    print(json.dumps(counter.counts()), file=output, flush=True)
    os._exit(0)  # No target is made to be taken down, since libFuzzer ends like this too.


kind, name, *rest = sys.argv[1:]
if kind == "measured":
    measure(TARGETS[name], *rest)
else:
    fuzz(TARGETS[name], rest)
