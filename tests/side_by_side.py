"""Run a package's tests on all cores under plain `unittest`. A module named on the command line runs serially."""

import multiprocessing
import os
import unittest
from concurrent.futures import ProcessPoolExecutor


def tests_of(package_file):
    """Return the package's `load_tests`."""
    folder = os.path.dirname(package_file)

    def load_tests(loader, standard_tests, pattern):
        return _SideBySide(_each_in(loader.discover(folder, pattern or "test*.py", os.path.dirname(folder))))

    return load_tests


def _each_in(suite):
    for each in suite:
        yield from _each_in(each) if isinstance(each, unittest.TestSuite) else [each]


class _SideBySide(unittest.TestSuite):
    def run(self, result):
        tests = list(self)
        # A module that cannot be imported shows as a test of unittest's own, which has no name to load it by.
        if any(test.id().startswith("unittest.") for test in tests):
            return super().run(result)
        # One more than there are cores, since many tests spend part of their time waiting.
        pool = ProcessPoolExecutor(min((os.cpu_count() or 1) + 1, 8), multiprocessing.get_context("spawn"))
        try:
            for test, outcome in zip(tests, pool.map(_outcome_of, [test.id() for test in tests]), strict=True):
                _report(result, test, *outcome)
                if result.shouldStop:
                    break
        finally:
            pool.shutdown(cancel_futures=True)
        return result


def _outcome_of(name):
    """Run one test in a worker process, and return its failures and its reasons for skipping, as text."""
    result = unittest.defaultTestLoader.loadTestsFromName(name).run(unittest.TestResult())
    return [f"{test}\n{text}" for test, text in (*result.errors, *result.failures)], [why for _, why in result.skipped]


def _report(result, test, failures, reasons_to_skip):
    result.startTest(test)
    for text in failures:
        result.addFailure(test, (AssertionError, AssertionError(text), None))
    if not failures and reasons_to_skip:
        result.addSkip(test, reasons_to_skip[0])
    elif not failures:
        result.addSuccess(test)
    result.stopTest(test)
