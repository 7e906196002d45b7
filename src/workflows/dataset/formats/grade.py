"""Grades the checkout in the current folder by a task's hidden tests, with the standard library alone.

Usage: PLAN. Prints one line for each expected test, and exits with 0 if all of them pass.
Ids are made as agent-fix makes them from the same reports.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from typing import Any, Iterator
from xml.etree import ElementTree

HOOKS = re.compile(r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|(site|user)customize\.py|.*\.pth)$")
BINARY = re.compile(r"^ +(?:Running (?:unittests )?(\S+) \((?:.*/)?([^/]+)-[0-9a-f]{16}\)|Doc-tests \S+)$")
RESULT = re.compile(r"test (\S.*?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)\b")


def junit(element: ElementTree.Element, suites: list[str]) -> Iterator[tuple[str, bool]]:
    if element.tag == "testcase":
        group = element.get("classname", "")
        parts = [*(suites if group == "test" else [group]), element.get("name", "")]
        yield "::".join(filter(None, parts)), all(part.tag not in ("failure", "error", "skipped") for part in element)
    for child in element:
        yield from junit(child, suites + [element.get("name", "")] * (element.tag == "testsuite"))


def results(report: str) -> Iterator[tuple[str, bool]]:
    """Each test's id, and whether it passed."""
    if report.startswith("<"):
        yield from junit(ElementTree.fromstring(report), [])
    elif '"Action":' in report:
        for event in (json.loads(line) for line in report.splitlines() if line.startswith("{")):
            if event.get("Test") and event["Action"] in ("pass", "fail", "skip"):
                yield f"{event['Package']}::{event['Test']}", event["Action"] == "pass"
    elif report.startswith("{"):
        for file in json.loads(report)["testResults"]:
            for test in file["assertionResults"]:
                yield f"{os.path.relpath(file['name'])}::{test['fullName']}", test["status"] == "passed"
    else:
        binary = ""
        for line in report.splitlines():
            if found := BINARY.match(line):
                binary = f"{found[2]} ({found[1]})"
            elif found := RESULT.search(line):
                yield f"{binary}::{found[1]}", found[2] == "ok"


def git(*arguments: str, given: str = "") -> str:
    command = ["git", "--literal-pathspecs", *arguments]
    return os.fsdecode(subprocess.run(command, input=given.encode(), stdout=subprocess.PIPE, check=True).stdout)


def put_tests_in_place(plan: dict[str, Any]) -> None:
    git("add", "--all")
    added = git("diff", "--cached", "-z", "--name-only", "--no-renames", "--diff-filter=A", plan["base"]).split("\0")
    for path in [*filter(HOOKS.search, added), *plan["remove"]]:
        git("rm", "-rqf", "--ignore-unmatch", "--", path)
    if plan["restore"]:
        git("checkout", plan["base"], "--pathspec-from-file=-", "--pathspec-file-nul", given="\0".join(plan["restore"]))
    if plan["test_patch"].strip():
        git("apply", "--3way", "--whitespace=nowarn", given=plan["test_patch"])


def run(project: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    with tempfile.TemporaryDirectory() as folder:
        report = os.path.join(folder, "report")
        variables = {**os.environ, "AGENT_FIX_REPORT": report, "AGENT_FIX_TESTS": ""}
        for command in project["commands"]:
            ran = subprocess.run(["bash", "-c", command], env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            # Set off, so that nothing that the tests print can pass for one of our lines.
            for line in ran.stdout.decode(errors="replace").splitlines():
                print("|", ascii(line)[1:-1])
        if os.path.exists(report):
            with open(report, encoding="utf-8", errors="replace") as file:
                prefix = project["folder"] and project["folder"] + ": "
                yield from ((prefix + test, passed) for test, passed in results(file.read().strip()))


def main(plan_file: str) -> int:
    with open(plan_file, encoding="utf-8") as file:
        plan = json.load(file)
    put_tests_in_place(plan)
    passes: dict[str, bool] = {}
    for project in plan["projects"]:
        for test, passed in run(project):
            passes[test] = passed and passes.get(test, True)
    for test, spelled in plan["expected"]:
        print("[PASSED]" if passes.get(test) else "[FAILED]", spelled)
    return 0 if all(passes.get(test) for test, _ in plan["expected"]) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
