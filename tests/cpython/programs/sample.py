"""One case for each outcome, for the tests of the runner."""

import os
import time
import unittest


class Outcomes(unittest.TestCase):
    def test_1_crashes(self):
        os._exit(0)

    def test_2_hangs(self):
        time.sleep(600)

    def test_3_skips(self):
        self.skipTest("not here")

    def test_4_fails_in_one_subtest(self):
        for number in range(3):
            with self.subTest(number):
                assert number != 1

    def test_5_passes(self):
        assert os.getpid()


class Unprepared(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise OSError("no fixture")

    def test_never_runs(self):
        assert os.getpid()
