"""Declaring a study and running it, with the mistakes and crashes that harnesses have."""

import multiprocessing
import os
import subprocess
import sys
from contextlib import suppress

import pytest

import studies
from bundlefmt import CheckError, UsageError, study
from support import cli, codes, write_tree

FIRST = ("weak", "sum-0-short", 0)


@pytest.fixture
def running(tmp_path):
    return study.Study(studies.declare(tmp_path))


def test_a_new_study_must_be_filled_in(tmp_path):
    assert cli("study", "init", tmp_path / "My Gate").exit == 0
    result = cli("study", "declare", tmp_path / "My Gate")
    assert result.exit == 2
    assert all(field in result.err for field in ("non_claims[0]", "operator.id", "system[0].model"))
    assert cli("study", "self-test", tmp_path / "My Gate" / "profile.toml").exit == 0
    write_tree(tmp_path / "My Gate", {"plan.toml": studies.plan("g", {"a": "small-local"})})
    assert "locked 2 attempts" in cli("study", "declare", tmp_path / "My Gate").out
    assert cli("study", "init", tmp_path / "My Gate").exit == 2
    assert cli("study", "init", tmp_path / "g", "--profile", "genesisbench").exit == 0
    assert "frontier-general" in (tmp_path / "g" / "plan.toml").read_text()


def test_a_locked_plan_stays_locked(tmp_path):
    before = (studies.declare(tmp_path) / "predeclaration.json").read_bytes()
    study.declare(tmp_path)
    with pytest.raises(FileExistsError, match="locked"):
        studies.declare(tmp_path, profile=studies.SUMS.replace('"0"', '"1"'))
    assert (tmp_path / "predeclaration.json").read_bytes() == before
    assert not codes(study.verify(tmp_path))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cases.jsonl", b'\xef\xbb\xbf{"id": "a", "prompt": "1, 1?", "target": "2"}\r\n\r\n'),
        ("cases.CSV", "ID;Prompt;Target;Public\r\na;1, 1?;2;TRUE\r\n".encode("utf-16")),
    ],
)
def test_cases_in_a_file(tmp_path, name, content):
    head = studies.SUMS[: studies.SUMS.index("tiers")]
    studies.declare(write_tree(tmp_path, {name: content}), profile=f'{head}cases = "{name}"')
    case = study.Study(tmp_path).attempt(("weak", "a", 0)).case
    assert (case.prompt, case.target, case.lineage, case.public) == ("1, 1?", "2", "a", True)


def test_undeclared_and_used_cells_are_refused(running):
    running.attempt(FIRST).close()
    running.attempt(("weak", "sum-1-short", 0))
    for cell in (FIRST, ("weak", "sum-1-short", 0), ("weak", "sum-0-long", 0), ("x", *FIRST[1:])):
        with pytest.raises(CheckError) as refusal:
            running.attempt(cell)
        assert codes(refusal.value) == {"study.cells"}


def test_only_a_failed_call_is_repeated(running):
    with running.attempt(FIRST) as attempt:
        attempt.request(b"first")
        attempt.failure("429", raw={"error": "slow down"}, elapsed_ms=1)
        attempt.request("again")
        attempt.response("0", raw=b"\xff", input_tokens=2, elapsed_ms=2, provider_facts={"id": 1})
        attempt.capability_request("network")
        with pytest.raises(CheckError, match="second try"):
            attempt.request("for a better answer")
    row = attempt.close()
    assert (row["outcome"], row["latencyMs"], row["inputTokens"]) == ("solved", 3, 2)
    assert row["capabilityRequests"] == ["network"]


def test_a_call_past_the_budget_is_refused(running, tmp_path):
    with running.attempt(FIRST) as attempt:
        for _ in range(7):
            attempt.request("x")
            attempt.failure("500")
        with pytest.raises(CheckError, match="ceiling on calls"):
            attempt.request("x")
    assert attempt.close()["failureCodes"] == ["budget/exhausted"]
    with pytest.raises(CheckError, match="ceiling"):
        running.attempt(next(running.pending()))
    report = study.publish(tmp_path, finish=True)
    assert report.publication["failureCounts"]["budget/exhausted"] == 7


@pytest.mark.parametrize("spent", [{"cost_microunits": 6000}, {"elapsed_ms": 31_000}])
def test_a_call_that_would_not_fit_is_refused(running, spent):
    with running.attempt(FIRST) as attempt:
        attempt.request("x")
        attempt.response("0", **spent)
    with pytest.raises(CheckError, match="ceiling"):
        running.attempt(next(running.pending()))


def test_every_way_for_an_attempt_to_end(running, tmp_path):
    cells = running.cells
    with running.attempt(cells[0]) as attempt:
        attempt.request("x")
        attempt.response("I would rather not say.")
        attempt.fail("agent/abstained")
    with suppress(ZeroDivisionError), running.attempt(cells[1]) as attempt:
        attempt.request("x")
        attempt.response(1 / 0)
    with running.attempt(cells[2]) as attempt:
        attempt.request("x")
        attempt.failure("timed out")
    with pytest.raises(CheckError, match="not run"):
        study.publish(tmp_path)
    rows = study.publish(tmp_path, finish=True).attempts
    assert [(row["outcome"], *row["failureCodes"]) for row in rows[:4]] == [
        ("abstained", "agent/abstained"),
        ("invalid", "harness/invalid"),
        ("invalid", "adapter/failed"),
        ("missing", "unknown/failure"),
    ]
    with pytest.raises(CheckError, match="published"):
        running.attempt(cells[3])


def test_mistakes_of_a_harness(running):
    attempt = running.attempt(FIRST)
    with pytest.raises(CheckError, match="not kept"):
        attempt.request({"api_key": "sk-" + "aB3" * 16})
    with pytest.raises(UsageError, match="no request"):
        attempt.response("0")
    attempt.request("x")
    for mistake in (
        lambda: attempt.request("y"),
        lambda: attempt.response(None),
        lambda: attempt.response("0", input_tokens=-1),
        lambda: attempt.response("0", raw=object()),
        lambda: attempt.fail("made/up"),
        lambda: attempt.resource_fact("watts", 1.5),
    ):
        with pytest.raises(UsageError):
            mistake()
    attempt.response("1")
    with pytest.raises(UsageError, match="by the profile's scorer"):
        attempt.close(solved=True)
    assert attempt.close()["outcome"] == "unsolved"
    with pytest.raises(UsageError, match="closed"):
        attempt.fail("model/refusal")


CRASH = """
import os, sys
from bundlefmt import study
left, real = int(sys.argv[2]), os.fsync
def fsync(descriptor):
    global left
    left -= 1
    os._exit(9) if left < 0 else real(descriptor)
os.fsync = fsync
with study.Study(sys.argv[1]).attempt(("weak", "sum-0-short", 0)) as attempt:
    attempt.request("x")
    attempt.response("0", raw="r")
"""


def test_a_crash_at_any_step_leaves_the_attempt_on_record(tmp_path):
    outcomes = []
    for step in range(50):
        folder = studies.declare(tmp_path / str(step))
        if subprocess.run([sys.executable, "-c", CRASH, folder, str(step)]).returncode == 0:
            break
        assert FIRST not in study.Study(folder).pending()
        if study.Study(folder).unclosed():
            assert "still open" in cli("study", "publish", folder).err
        outcomes.append(study.publish(folder, finish=True).attempts[0]["outcome"])
        assert study.verify(folder)
    assert outcomes == ["invalid"] * (len(outcomes) - 1) + ["solved"] and len(outcomes) > 10


def work(folder):
    running = study.Study(folder)
    for cell in running.cells:
        with suppress(CheckError), running.attempt(cell) as attempt:
            attempt.request("x")
            attempt.response("0")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_share_the_cells(tmp_path):
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=work, args=[studies.declare(tmp_path)]) for _ in range(4)]
    for step in ("start", "join"):
        for worker in workers:
            getattr(worker, step)()
    assert study.publish(tmp_path).gate_passed
    assert studies.load(tmp_path / "attempts" / "spent.json")["calls"] == 7


def test_published_evidence_is_never_replaced(gate):
    assert study.publish(gate)
    (gate / "attempts/weak/sum-0-short/0.bundle").unlink()
    with pytest.raises(CheckError, match="not replaced"):
        study.publish(gate, finish=True)


def test_text_in_a_card_stays_text(tmp_path):
    hostile = 'purpose = "<script>[a](http://b) | \\n# c"\n' + studies.SUMS
    study.publish(studies.declare(tmp_path, profile=hostile), finish=True)
    card = (tmp_path / "cards" / "benchmark.md").read_text()
    assert r"\<script\>\[a\](http\://b) \| \\n\# c" in card


@pytest.mark.parametrize("code", ["exit(3)", "print('yes')", "print('{}')"])
def test_a_scorer_that_gives_no_verdict(tmp_path, code):
    studies.run(studies.declare(tmp_path, profile=studies.SUMS.replace("equals", "own")), count=0)
    with study.Study(tmp_path).attempt(FIRST) as attempt:
        attempt.request("x")
        attempt.response("0")
        with pytest.raises(UsageError, match="solved="):
            attempt.close()
        attempt.close(solved=True, quality=9000)
    with pytest.raises(CheckError) as refusal:
        study.publish(tmp_path, finish=True, scorer=[sys.executable, "-c", code])
    assert refusal.value.status == "not checked"
    assert cli("study", "publish", tmp_path, "--scorer", "no-such-program").exit == 2


def test_a_mistyped_scorer_is_not_taken_for_one_of_your_own(tmp_path):
    with pytest.raises(UsageError, match="equals is"):
        studies.declare(tmp_path, profile=studies.SUMS.replace("equals", "Equals"))
