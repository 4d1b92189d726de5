"""Logs that the harnesses wrote. The expected figures are the ones that they printed."""

import json

import pytest

import bundlefmt
import needs
from replaying.logs import copy, edited_inspect, edited_json, edited_rows, one, said
from support import cli

LM_EVAL = {
    "lm-eval/likelihood": [0.7568, 0.0485, 0.6081, 0.0556, 16.6441, 24.4332, 467.2926, 1.738],
    "lm-eval/generate": [0.6667, 0.0983],
    "lm-eval/v0.4.5-chat": [0.625, 0.1009],
    "lm-eval/v0.4.2-choice": [0.3, 0.1051],
}
INSPECT = {
    "inspect/hf-smollm2": [0.85, 0.8, 0.291],
    "inspect/text-scorers": [0.5833, 0.375, 0.6667, 0.0833, 0.51],
    "inspect/choice-clustered": [0.6, 0.1124, 0.0816, 0.4, 0.8],
    "inspect/choice-shuffled": [0.6, 0.1124],
    "inspect/epochs": [0.45, 0.0716, 0.65, 0.75],
    "inspect/errored-samples": [0.6667, 0.1143],
    "inspect/rescored": [0.6667, 0.6],
    "inspect/retried": [0.5625, 0.5882],
    "public/inspect-0.3.42-match": [0.75, 0.25],
    "public/inspect-0.3.58-popularity": [0.8, 0.1333],
    "public/inspect-0.3.138-arc": [0.3333],
    "public/inspect-0.3.95-cancelled": [0.6667],
}
GRADED = {"inspect/model-graded": [0.6765, 0.1045], "public/inspect-0.3.133-graded": [0.83, 0.0378]}


@pytest.mark.parametrize(("run", "figures"), (LM_EVAL | INSPECT | GRADED).items())
def test_every_reproducible_figure_is_reached(run, figures, tmp_path):
    bundlefmt.pack(needs.data(run), tmp_path / "run.bundle")
    only = ["--claim", "popularity"] * ("cancelled" in run)
    done = cli("replay", tmp_path / "run.bundle", "--json", *only)
    level = "recomputed" if run in GRADED else "rescored"
    reached = [each for each in done.json["claims"] if each["level"] == level]
    assert done.exit == (3 if run in GRADED else 0)
    assert set(figures) <= {round(each["replayed"], 4) for each in reached}
    others = [each["metric"] for each in done.json["claims"] if each not in reached]
    assert others == ["choice/bootstrap_stderr"] * ("clustered" in run)


@pytest.mark.parametrize(
    ("run", "status", "words"),
    [
        ("inspect/failed-run", 3, "its status is error"),
        ("inspect/interrupted", 3, "holds nothing to replay"),
        ("inspect/model-graded", 3, "--require recomputed"),
        ("inspect/choice-shuffled", 0, "in 13 samples the output that was scored is not"),
        ("inspect/retried", 0, "16 of 17, 1 errored, run status error"),
        ("inspect/retried", 0, "1 sample logged again"),
        ("inspect/retried", 0, "same task id as a later log, 2026-12-25T05-49-13"),
        ("public/inspect-0.3.95-cancelled", 3, "--no-log-samples"),
        ("public/lm-eval-0.4.9.1-gsm8k-cut", 1, "has 3 samples, not 100"),
    ],
)
def test_what_is_said_of_runs_that_are_not_plain(run, status, words):
    done = cli("replay", needs.data(run))
    assert done.exit == status
    assert words in done.out + done.err


def refused(folder, *words):
    done = cli("replay", folder)
    assert done.exit == 1, done.out
    failures = "\n".join(line for line in done.out.splitlines() if line.startswith("FAILED"))
    for word in words:
        assert word in failures


@pytest.mark.parametrize("edit", ["headline", "score", "drop", "double", "response", "both"])
@pytest.mark.parametrize("run", LM_EVAL)
def test_an_edit_to_lm_eval_logs_is_named(run, edit, tmp_path):
    folder = copy(needs.data(run), tmp_path)
    task, metric = (
        ("sums", "exact_match") if "generate" in run or "chat" in run else ("young", "acc")
    )
    with edited_json(one(folder, "results*.json")) as log:
        key = next(key for key in log["results"][task] if key.startswith(f"{metric},"))
        count = 24 if task == "sums" else 20
        log["results"][task][key] += 1 / count * (edit in ("headline", "both"))
    with edited_rows(one(folder, f"*_{task}*.jsonl")) as rows:
        row = next(row for row in rows if row[metric] == 0)
        if edit in ("score", "both"):
            row[metric] = 1.0
        elif edit == "response":
            row["resps"][0] = ["#### 77"] if task == "sums" else [["-0.001", "True"]]
        elif edit == "drop":
            rows.remove(row)
        elif edit == "double":
            rows.append(row)
    refused(folder, f"{task}/{metric},", *[f"doc {row['doc_id']}"] * (edit != "headline"))


@pytest.mark.parametrize("edit", ["headline", "score", "drop", "double", "response", "both"])
@pytest.mark.parametrize("run", INSPECT | GRADED)
def test_an_edit_to_an_inspect_log_is_named(run, edit, tmp_path):
    folder = copy(needs.data(run), tmp_path)
    path = max([*folder.glob("*.eval"), *folder.glob("*.json")])
    with edited_inspect(path) as log:
        result = log["results"]["scores"][0]
        name, samples = result["name"], log["samples"]
        sample = next(s for s in samples if (s["scores"] or {}).get(name, {}).get("value") == "C")
        scored = [s["scores"][name]["value"] for s in samples if name in (s["scores"] or {})]
        if edit in ("headline", "both"):
            result["metrics"]["accuracy"]["value"] -= 1 / sum(value == value for value in scored)
        if edit in ("score", "both"):
            sample["scores"][name]["value"] = "I"
        elif edit == "response" and run in GRADED:
            sample["scores"][name]["metadata"]["grading"][1]["content"] = "GRADE: I"
        elif edit == "response":
            sample["output"] = said("I would rather not say")
        elif edit == "drop":
            samples.remove(sample)
        elif edit == "double":
            samples.append(json.loads(json.dumps(sample)))
    named = edit != "headline" and (edit, log["status"]) != ("drop", "cancelled")
    refused(folder, f"{name}/accuracy", *[f"sample {sample['id']}"] * named)


def test_a_group_fails_with_its_member_and_in_either_copy(tmp_path):
    folder = copy(needs.data("lm-eval/likelihood"), tmp_path)
    with edited_json(one(folder, "results*.json")) as log:
        log["groups"]["general"]["acc,none"] = 0.8
    refused(folder, "general/acc,none", "is reported as 0.8")
    with edited_rows(one(folder, "samples_young*")) as rows:
        rows.pop()
    refused(folder, "general/acc_norm,none: in young")
