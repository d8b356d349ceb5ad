"""Runs one module of CPython's tests, and appends each step to a journal as a line of JSON.

    python3 driver.py DIRECTORY MODULE [PATTERN...]

The journal is DIRECTORY/journal. Cases that it already names are left out, so a second start goes on after the case
that hung or crashed. The tests get a working folder and a temporary folder of their own, both below TMPDIR.
"""

import collections
import faulthandler
import fnmatch
import importlib
import json
import os
import sys
import tempfile
import traceback
import unittest


class Journal(unittest.TestResult):
    def __init__(self, path):
        super().__init__()
        self.path = path
        self.pid = os.getpid()
        self.names = {}
        self.verdict = None

    def write(self, **entry):
        # A forked child may find its way back here. The file is not kept open, as cases count and close descriptors.
        if os.getpid() == self.pid:
            with open(self.path, "a") as file:
                file.write(json.dumps(entry) + "\n")

    def started(self):
        with open(self.path) as file:
            return {json.loads(line).get("start") for line in file}

    def startTest(self, test):  # noqa: N802
        self.verdict = ("passed", "")
        self.write(start=self.names[id(test)])

    def stopTest(self, test):  # noqa: N802
        self.write(case=self.names[id(test)], status=self.verdict[0], detail=self.verdict[1])
        self.verdict = None

    def note(self, test, status, detail):
        if self.verdict is None:
            self.write(fixture=str(test), status=status, detail=detail)
        elif self.verdict[0] != "failed":
            self.verdict = (status, detail)

    def addError(self, test, error):  # noqa: N802
        self.note(test, "failed", self._exc_info_to_string(error, test))

    addFailure = addError  # noqa: N815

    def addSubTest(self, test, subtest, error):  # noqa: N802
        if error:
            self.addError(test, error)

    def addSkip(self, test, reason):  # noqa: N802
        self.note(test, "skipped", reason)

    def addUnexpectedSuccess(self, test):  # noqa: N802
        self.note(test, "failed", "it was expected to fail")


def flatten(suite):
    for member in suite:
        if isinstance(member, unittest.TestSuite):
            yield from flatten(member)
        else:
            yield member


def run_module(name, run_suite, journal):
    # Imported late, because it remembers the current directory.
    import test
    from test import support

    test.__path__.append(os.path.join(os.path.dirname(__file__), "additions"))

    # As under `python3 -m test` without -u. In particular, nothing asks for the network.
    support.use_resources = []
    support.verbose = 0
    try:
        module = importlib.import_module(name)
        if hasattr(module, "test_main"):
            # A few modules prepare their cases there, and then hand them to this function.
            support._run_suite = run_suite
            module.test_main()
        else:
            run_suite(unittest.defaultTestLoader.loadTestsFromModule(module))
    except unittest.SkipTest as reason:
        journal.write(fixture=f"import ({name})", status="skipped", detail=str(reason))
    except Exception:
        journal.write(fixture=f"import ({name})", status="failed", detail=traceback.format_exc())


def main(directory, module, *patterns):
    faulthandler.enable()
    os.chdir(tempfile.mkdtemp(prefix=""))
    os.environ["TMPDIR"] = tempfile.mkdtemp(prefix="")
    tempfile.tempdir = None
    journal = Journal(os.path.join(directory, "journal"))
    started = journal.started()
    seen = collections.Counter()

    def run_suite(suite):
        remaining = unittest.TestSuite()
        for case in flatten(suite):
            name = case.id().removeprefix("test.")
            seen[name] += 1
            name += f"#{seen[name]}" if seen[name] > 1 else ""
            journal.names[id(case)] = name
            if name not in started and any(fnmatch.fnmatchcase(name, f"*{pattern}*") for pattern in patterns or "*"):
                remaining.addTest(case)
        remaining.run(journal)

    run_module(module, run_suite, journal)
    journal.write(finished=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
