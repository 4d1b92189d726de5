"""Give each problem up to two attempts. Usage: python harness.py COMMIT"""

import json
import sys
import time

import judges
from solver import solve

from bundlefmt.receipts import Writer

CORPUS = "benchmarks/arithmetic/v1.bundle"

writer = Writer(
    "benchmarks/results/run-1",
    map="benchmarks/benchmark-map.json",
    corpus=CORPUS,
    solver="example-solver-1.0",
    source_commit=sys.argv[1],
    tool_policy="no-tools",
)
with open("benchmarks/arithmetic/problems.jsonl", encoding="utf-8") as file:
    problems = [json.loads(line) for line in file]

for problem in problems:
    id, prompt = problem["id"], problem["prompt"]
    while writer.attempts(id) < 2 and not writer.last_score(id):  # So a second start resumes.
        start = time.monotonic()
        try:
            answer = solve(prompt, writer.attempts(id) + 1)
        except ValueError as error:
            writer.record(id, answer="", score=0, error=str(error), time_budget=5)
            continue
        elapsed = round(time.monotonic() - start, 3)
        verdicts = [
            judges.raw_grader(problem, answer),
            judges.proof_judge(problem, answer),
            judges.provenance_judge(problem, prompt, [], CORPUS),
        ]
        score = verdicts[0].points
        writer.record(
            id, answer=answer, score=score, verdicts=verdicts, time_budget=5, elapsed=elapsed
        )
print(writer.head)
