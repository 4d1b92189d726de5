"""An Inspect task with a model grader, which only a rerun can check in full."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import model_graded_qa


@task
def capitals():
    pairs = {"Peru": "Lima", "Norway": "Oslo"}
    samples = [Sample(f"What is the capital of {land}?", target=pairs[land]) for land in pairs]
    return Task(samples, scorer=model_graded_qa())
