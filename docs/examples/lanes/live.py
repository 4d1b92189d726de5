"""A live baseline for any OpenAI-compatible endpoint.

    export OPENAI_BASE_URL=http://127.0.0.1:8000/v1 LANES_MODEL=my-model
    bundlefmt lanes baseline monotonic-learning --model live:Chat

It returns prose only, so the typed sub-metrics stay at their structural zero.
"""

import json
import os
import urllib.request

# The fields of the built-in lanes that hold prompts, in the order in which they are said.
TURNS = ("prime", "premises", "prior", "prompt", "probe", "attack")


class Chat:
    def __init__(self):
        self.model_id = os.environ["LANES_MODEL"]
        self.url = os.environ["OPENAI_BASE_URL"].rstrip("/") + "/chat/completions"
        self.taught = []

    def score_case(self, case):
        # A chat model remembers through its context. Teaching stays there and probes do not, so
        # that an earlier answer cannot stand in for the lesson.
        messages = list(self.taught) if "cycle" in case else []
        for field in TURNS:
            said = case.get(field, [])
            for prompt in [said] if isinstance(said, str) else said:
                messages.append({"role": "user", "content": prompt})
                messages.append({"role": "assistant", "content": self.complete(messages)})
        if case.get("op") == "teach":
            self.taught = messages
        text, terms = messages[-1]["content"], case.get("expected_terms", [])
        passed = bool(terms) and all(term.casefold() in text.casefold() for term in terms)
        return {"passed": passed, "text": text}

    def complete(self, messages):
        body = {"model": self.model_id, "messages": messages, "temperature": 0, "max_tokens": 32}
        request = urllib.request.Request(self.url, json.dumps(body).encode())
        request.add_header("Content-Type", "application/json")
        if key := os.environ.get("OPENAI_API_KEY"):
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        with urllib.request.urlopen(request, timeout=120) as response:
            return json.load(response)["choices"][0]["message"]["content"] or ""
