"""inspect_eval.py REPO HIDDEN_TESTS TASKS: has Inspect run and grade the bug, and prints how many tasks passed."""

import sys
from pathlib import Path
from typing import Awaitable, Callable

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Target, accuracy, scorer
from inspect_ai.solver import TaskState, generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox

REPO, HIDDEN_TESTS, TASKS = Path(sys.argv[1]), Path(sys.argv[2]).read_text(), int(sys.argv[3])


def hidden_tests() -> Callable[[TaskState, Target], Awaitable[Score]]:
    async def grade(state: TaskState, target: Target) -> Score:
        await sandbox().write_file("test_durations.py", HIDDEN_TESTS)
        ran = await sandbox().exec(["python3", "run_tests.py", "report.xml"])
        return Score(value=CORRECT if ran.success else INCORRECT)

    return grade


files = {path.name: str(path.resolve()) for path in REPO.glob("*.py")}
task = inspect_ai.Task(
    dataset=[Sample(input=f"Fix bug {number}.", files=files) for number in range(TASKS)],
    solver=[use_tools(bash()), generate()],
    scorer=scorer(metrics=[accuracy()])(hidden_tests)(),
    sandbox="local",
)
[log] = inspect_ai.eval(task, model="openai-api/scripted/model", display="none", log_realtime=False, ctl_server=False)
if log.results is None:
    sys.exit(str(log.error))
print(round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples))
