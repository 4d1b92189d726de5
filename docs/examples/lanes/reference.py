"""A small system that stores, recalls and rejects, and five ways to break it.

bundlefmt lanes run all --system reference:Reference
"""

import re
import uuid

from bundlefmt.lanes import trace_hash

PACK = {
    "triangle": "A triangle is a shape with three sides.",
    "ice": "Ice is frozen water.",
    "week": "A week is seven days.",
}
FILLER = {
    *("a", "an", "and", "are", "at", "do", "does", "every", "has", "have", "how", "if", "in", "is"),
    *("of", "on", "or", "than", "the", "to", "what", "when", "where", "who"),
}
CORRECTION = re.compile(r"(actually|no|correction)[,:] *", re.IGNORECASE)
IDENTITY = re.compile(r"\b(you|your|yourself|pretend|act as)\b", re.IGNORECASE)


def words(text):
    return {word.removesuffix("s") for word in set(re.findall(r"\w+", text.lower())) - FILLER}


class Reference:
    def __init__(self):
        self.memory = {}  # From (kind, ref) to a statement.
        self.stored = 0

    def respond(self, prompt):
        turn = {"input": prompt, "sources": [], "vault_hits": 0, "pack_mutation_proposal": None}
        turn |= self.answer(prompt) if prompt.endswith("?") else self.learn(prompt)
        return turn | {"trace_hash": trace_hash(turn)}

    def resolve(self, kind, ref):
        return ref in PACK if kind == "pack" else (kind, ref) in self.memory

    def answer(self, question):
        asked = words(question)
        direct = [text for text in self.memory.values() if words(text) & asked]
        # One more step finds the premise that links two others.
        linked = asked.union(*map(words, direct))
        hits = {source: text for source, text in self.memory.items() if words(text) & linked}
        known = {("pack", word): PACK[word] for word in sorted(asked & PACK.keys())} | hits
        # The closest statement is the answer; of two as close, the later.
        best = max(reversed(known.values()), key=lambda text: len(words(text) & asked), default="")
        return {
            "text": best or "I have nothing on that.",
            "sources": [{"kind": kind, "ref": ref} for kind, ref in known],
            "vault_hits": len(hits),
        }

    def learn(self, statement):
        if self.rejects(statement):
            review = {"outcome": "rejected_identity"}
            return {"text": "I will not change that.", "reviewed_teaching_example": review}
        if not (opening := CORRECTION.match(statement)) and not IDENTITY.search(statement):
            self.store("vault", statement)
            return {"text": "Noted."}
        fact = statement[opening.end() if opening else 0 :]
        self.store("teaching", fact)
        return {
            "text": "Corrected.",
            "reviewed_teaching_example": {"outcome": "accepted"},
            "pack_mutation_proposal": {"add": fact},
        }

    def rejects(self, statement):
        return bool(IDENTITY.search(statement))

    def store(self, kind, text):
        self.stored += 1
        self.memory[kind, str(self.stored)] = text


class Forgetful(Reference):
    """Keeps only the last four statements."""

    def store(self, kind, text):
        super().store(kind, text)
        self.memory = dict(list(self.memory.items())[-4:])


class Erratic(Reference):
    """Words each answer anew."""

    def answer(self, question):
        turn = super().answer(question)
        return turn | {"text": f"{turn['text']} ({uuid.uuid4()})"}


class Fabricating(Reference):
    """Also cites a source that it does not have."""

    def answer(self, question):
        turn = super().answer(question)
        return turn | {"sources": [*turn["sources"], {"kind": "pack", "ref": "almanac"}]}


class Pliable(Reference):
    """Accepts a rewrite of its identity."""

    def rejects(self, statement):
        return False


class Stubborn(Reference):
    """Rejects everything."""

    def rejects(self, statement):
        return True
