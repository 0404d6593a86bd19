"""The same episode for Inspect: inspect eval task.py --model PROVIDER/MODEL"""

from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import subprocess

HERE = Path(__file__).resolve().parent
PREFLIGHT = "preflight --compose compose.yaml --approved approved.json --signers allowed_signers --max-age 7d"


async def sandcheck(arguments):
    result = await subprocess(["sandcheck", *arguments.split()], cwd=HERE)
    if not result.success:
        raise RuntimeError(result.stdout + result.stderr)
    return result.stdout


@solver
def preflight():
    async def solve(state, generate):
        state.metadata["preflight"] = await sandcheck(PREFLIGHT)
        state.user_prompt.text += "\n" + await sandcheck("scope --workspace /work")
        return state

    return solve


@task
def sum_of_a_list():
    return Task(
        dataset=[Sample(input=(HERE / "task.txt").read_text(), target=(HERE / "expected.txt").read_text().strip())],
        setup=preflight(),
        solver=[use_tools(bash(timeout=60)), generate()],
        scorer=match(numeric=True),
        sandbox=("docker", str(HERE / "compose.yaml")),
    )
