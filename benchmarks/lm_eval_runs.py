"""Write lm-eval runs of any size, for the benchmarks of replay."""

import json
from hashlib import sha256
from random import Random

STAMP = "2026-01-01T00-00-00.000000"
# GSM8K's settings, with its strict filter.
GENERATE = {
    "output_type": "generate_until",
    "doc_to_target": "{{answer}}",
    "metric_list": [
        {
            "metric": "exact_match",
            "ignore_case": True,
            "regexes_to_ignore": [",", r"\$", "(?s).*#### ", r"\.$"],
        }
    ],
    "filter_list": [
        {"name": "none", "filter": [{"function": "regex"}, {"function": "take_first"}]}
    ],
}
# MMLU's.
CHOICE = {
    "output_type": "multiple_choice",
    "doc_to_target": "answer",
    "doc_to_choice": list("ABCD"),
    "metric_list": [{"metric": "acc"}],
}


def prose(rng, size):
    words = ["the", "farmer", "sells", "12", "eggs", "each", "day", "and", "so", "has", "left.\n"]
    return " ".join(rng.choices(words, k=size // 5))


def generated(rng, texts, shots):
    target = rng.randrange(1000)
    answer = target if rng.random() < 0.7 else target + 1
    doc = {"question": rng.choice(texts), "answer": f"{rng.choice(texts)}\n#### {target}"}
    request = {"arg_0": f"{shots}{doc['question']}\nAnswer:", "arg_1": {"until": ["Question:"]}}
    response = f"{rng.choice(texts)}\n#### {answer}"
    return doc, doc["answer"], [request], [[response]], [str(answer)], float(answer == target)


def chosen(rng, texts, shots):
    doc = {"question": rng.choice(texts), "choices": list("wxyz"), "answer": rng.randrange(4)}
    requests = [{"arg_0": f"{shots}{doc['question']}\nAnswer:", "arg_1": f" {c}"} for c in "ABCD"]
    values = [-rng.expovariate(1) for _ in range(4)]
    answers = [[str(value), "False"] for value in values]
    score = float(values.index(max(values)) == doc["answer"])
    return doc, str(doc["answer"]), requests, [[each] for each in answers], answers, score


def digest(text):
    return sha256(text.encode()).hexdigest()


def write(folder, config, make, count, *, tasks=1, shots=2500, seed=0):
    """Write a run of `count` samples in all as lm-eval 0.4.13 does. `shots` is in characters."""
    rng = Random(seed)
    texts = [prose(rng, rng.randint(150, 400)) for _ in range(min(count, 500))]
    examples, metric, each = prose(rng, shots), config["metric_list"][0]["metric"], count // tasks
    log = {"results": {}, "configs": {}, "n-samples": {}, "task_hashes": {}}
    folder.mkdir(parents=True)
    for task in (f"task{number}" for number in range(tasks)):
        rows = (make(rng, texts, examples) for _ in range(each))
        total, chain = _write_samples(folder / f"samples_{task}_{STAMP}.jsonl", rows, metric)
        log["results"][task] = {f"{metric},none": total / each}
        log["configs"][task] = config
        log["n-samples"][task] = {"original": each, "effective": each}
        log["task_hashes"][task] = chain
    text = json.dumps(log | {"lm_eval_version": "0.4.13"}, indent=2)
    (folder / f"results_{STAMP}.json").write_text(text)


def _write_samples(path, rows, metric):
    chain, total = sha256(), 0
    with path.open("w", encoding="utf-8") as file:
        for index, (doc, target, requests, responses, answers, score) in enumerate(rows):
            hashes = {
                "doc_hash": digest(json.dumps(doc, indent=2)),
                "prompt_hash": digest(requests[0]["arg_0"]),
                "target_hash": digest(target),
            }
            arguments = {f"gen_args_{n}": each for n, each in enumerate(requests)}
            row = {"doc_id": index, "doc": doc, "target": target, "arguments": arguments}
            row |= {"resps": responses, "filtered_resps": answers, "filter": "none"}
            file.write(json.dumps(row | {"metrics": [metric]} | hashes | {metric: score}) + "\n")
            chain.update("".join(hashes.values()).encode())
            total += score
    return total, chain.hexdigest()
