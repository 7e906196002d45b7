"""Runs the tests with the standard library alone. With a path, also writes JUnit XML there."""

import sys
import unittest
from collections.abc import Iterator
from xml.etree import ElementTree


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from cases(test)
        else:
            yield test


def main(reports: list[str]) -> int:
    suite = unittest.defaultTestLoader.discover(".")
    ids = [test.id() for test in cases(suite)]
    result = unittest.TextTestRunner().run(suite)
    root = ElementTree.Element("testsuite")
    elements = {}
    for test_id in ids:
        group, _, name = test_id.rpartition(".")
        elements[test_id] = ElementTree.SubElement(root, "testcase", classname=group, name=name)
    for tag, outcomes in (("failure", result.failures), ("error", result.errors), ("skipped", result.skipped)):
        for test, text in outcomes:
            # A subtest's id is its parent's, a space, and its parameters.
            parent = test.id().split(" ")[0]
            element = elements[parent] if parent in elements else ElementTree.SubElement(root, "testcase", name=parent)
            ElementTree.SubElement(element, tag, message=text.strip().rpartition("\n")[2])
    for report in reports:
        ElementTree.ElementTree(root).write(report)
    return 0 if result.wasSuccessful() else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
