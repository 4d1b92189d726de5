"""A small solver that stands in for a model. It cannot divide, and at first ignores precedence."""

import operator
import re

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def solve(prompt, attempt):
    """Return worked steps, one a line, and then the answer."""
    terms, steps = re.findall(r"\d+|[-+*/]", prompt), []
    while len(terms) > 1:
        at = terms.index("*") if attempt > 1 and "*" in terms else 1
        left, sign, right = terms[at - 1 : at + 2]
        if sign not in OPERATIONS:
            raise ValueError(f"cannot work out {left} {sign} {right}")
        result = str(OPERATIONS[sign](int(left), int(right)))
        steps.append(f"{left} {sign} {right} = {result}")
        terms[at - 1 : at + 2] = [result]
    return "\n".join([*steps, f"Answer: {terms[0]}"])
