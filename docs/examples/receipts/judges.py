"""Three judges, each of which checks one thing."""

import hashlib
import json
import re

from formulas.summation import holds

import bundlefmt
from bundlefmt.receipts import Verdict

STEP = re.compile(r"(-?\d+) ([-+*]) (-?\d+) = (-?\d+)")


def raw_grader(problem, answer):
    """The last line gives the corpus's answer."""
    right = answer.splitlines()[-1] == f"Answer: {problem['answer']}"
    return Verdict("raw_grader", right, points=10 if right else 0)


def proof_judge(problem, answer):
    """Each step is true and is one that may be taken next, and the steps end in the answer."""
    terms = re.findall(r"\d+|[-+*/]", problem["prompt"])
    numbers = [int(term) for term in terms[::2]]
    *steps, last = answer.splitlines()
    for step in steps:
        at = terms.index("*") if "*" in terms else 1
        match = STEP.fullmatch(step)
        if not match or list(match.groups()[:3]) != terms[at - 1 : at + 2]:
            return Verdict("proof_judge", False, reason=f"{step} is not the next step")
        a, b = int(match[1]), int(match[3])
        if int(match[4]) != {"+": a + b, "-": a - b, "*": a * b}[match[2]]:
            return Verdict("proof_judge", False, reason=f"{step} is false")
        terms[at - 1 : at + 2] = [match[4]]
    if len(terms) > 1 or last != f"Answer: {terms[0]}":
        return Verdict("proof_judge", False, reason="the steps do not lead to the answer")
    routed = "SummationInvariant" in problem.get("formulas", ())
    checks = {"routing": holds(numbers, int(terms[0]))} if routed else {}
    return Verdict("proof_judge", True, checks=checks)


def provenance_judge(problem, prompt_sent, tools_used, corpus):
    """The solver saw the sealed prompt and nothing more, and used no tool."""
    with bundlefmt.open(corpus) as sealed:
        index = map(json.loads, sealed.read("index.jsonl").splitlines())
    digest = next(row["sha256"]["prompt"] for row in index if row["id"] == problem["id"])
    if hashlib.sha256(prompt_sent.encode()).hexdigest() != digest:
        return Verdict("provenance_judge", False, reason="the prompt is not the sealed one")
    if tools_used:
        return Verdict("provenance_judge", False, reason=f"used {', '.join(tools_used)}")
    return Verdict("provenance_judge", True)
