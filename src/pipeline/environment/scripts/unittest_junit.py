"""Runs unittest with the standard library alone, and writes JUnit XML.

Usage: [REPORT [FOLDER | FILE...]]
"""

import os
import sys
import unittest
from xml.etree import ElementTree


class Result(unittest.TextTestResult):
    started: list[str] = []

    def startTest(self, test: unittest.TestCase) -> None:
        self.started.append(test.id())
        super().startTest(test)


def load(paths: list[str]) -> unittest.TestSuite:
    """Each path's tests, under the ids that they have in a whole run."""
    suite = unittest.TestSuite()
    for path in paths or ["."]:
        folder, pattern = (path, "test*.py") if os.path.isdir(path) else os.path.split(path)
        top = folder = os.path.abspath(folder)
        while os.path.exists(os.path.join(top, "__init__.py")):
            top = os.path.dirname(top)
        suite.addTest(unittest.TestLoader().discover(folder, pattern, top))
    return suite


def main(arguments: list[str]) -> int:
    sys.path[0] = os.getcwd()
    result = unittest.TextTestRunner(resultclass=Result).run(load(arguments[1:]))
    root = ElementTree.Element("testsuite")

    def case(test_id: str) -> ElementTree.Element:
        # A subtest's id is its parent's, a space, and its parameters.
        name, bracket, parameters = test_id.split(" ")[0].partition("[")
        group, _, name = name.rpartition(".")
        return ElementTree.SubElement(root, "testcase", classname=group, name=name + bracket + parameters)

    for test_id in Result.started:
        case(test_id)
    for test, text in result.failures + result.errors:
        said = [line for line in text.splitlines()[1:] if line and not line.startswith(" ")]
        ElementTree.SubElement(case(test.id()), "failure", message=ascii(said[0] if said else text)[1:-1])
    for test, _ in result.skipped + result.expectedFailures:
        ElementTree.SubElement(case(test.id()), "skipped")
    if arguments:
        ElementTree.ElementTree(root).write(arguments[0])
    return 0 if result.wasSuccessful() else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
