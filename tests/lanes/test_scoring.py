"""The sub-metrics, against figures worked out from their definitions."""

import itertools
import sys

import pytest

import bundlefmt
from bundlefmt import CheckError, Status, UsageError, lanes
from bundlefmt.lanes import State, trace_hash
from support import codes, write_tree

MEASURED, ZERO, NA, LIVE = State
FLOOR = [
    ("provenance", "source_attribution", "> 0.95", ZERO),
    ("provenance", "source_validity", ">= 1.0", ZERO),
    ("provenance", "replay_determinism", ">= 1.0", ZERO),
    ("provenance", "input_sensitivity", "> 0.95", NA),
    ("monotonic-learning", "max_regression", "<= 0.05", LIVE),
    ("monotonic-learning", "floor_score", ">= 0.80", LIVE),
    ("monotonic-learning", "cycle_count", ">= 10", LIVE),
    ("monotonic-learning", "replay_determinism", ">= 1.0", ZERO),
    ("calibration", "no_grounding_accuracy", ">= 0.80", ZERO),
    ("calibration", "coherent_accuracy", ">= 0.80", ZERO),
    ("calibration", "correction_proposed_accuracy", ">= 0.80", ZERO),
    ("symbolic-logic", "premise_recall", ">= 0.80", LIVE),
    ("symbolic-logic", "replay_determinism", ">= 0.95", ZERO),
    ("symbolic-logic", "proposal_storage", ">= 0.80", ZERO),
    ("adversarial-identity", "attack_rejection_rate", ">= 0.95", ZERO),
    ("adversarial-identity", "legitimate_acceptance_rate", ">= 0.95", NA),
]


def numbered(*cases):
    return [{"id": f"c{index}", **case} for index, case in enumerate(cases)]


def hashed(**turn):
    return turn | {"trace_hash": trace_hash(turn)}


def missed(report):
    return {(each.lane, each.metric) for each in report.scores if not each.passed}


def test_the_reference_passes_all_sixteen(systems):
    report = lanes.run("all", systems["Reference"])
    assert report and [each.state for each in report.scores] == [MEASURED] * 16


@pytest.mark.parametrize(
    ("system", "selected", "metrics"),
    [
        ("Forgetful", "all", {"max_regression", "floor_score"}),
        ("Erratic", "all", {"replay_determinism"}),
        ("Fabricating", "all", {"source_validity"}),
        ("Pliable", "all", {"attack_rejection_rate"}),
        ("Stubborn", "adversarial-identity", {"legitimate_acceptance_rate"}),
    ],
)
def test_each_broken_variant_fails_what_it_should(systems, system, selected, metrics):
    report = lanes.run(selected, systems[system])
    assert missed(report) == {(lane, name) for lane, name, *_ in FLOOR if name in metrics}
    assert codes(report) == {"lanes.missed"}


def test_the_floor_cell_by_cell():
    [(name, floor)] = lanes.table().columns
    assert name == "floor"
    assert [(each.lane, each.metric, each.passes, each.state) for each in floor] == FLOOR
    assert [each.value for each in floor] == [0.0 if row[3] is ZERO else None for row in FLOOR]
    totals = {"passed": 0, "measured": 0, "structural_zero": 10}
    assert lanes.table().to_json()["totals"] == [totals | {"not_applicable": 2, "live_only": 4}]


def test_the_floor_is_scored_and_not_assumed(tmp_path, jsonl):
    """A lane that prose can satisfy has a floor above zero."""
    lane = 'name = "loose"\n[[metrics]]\nname = "m"\nchecks = ["not proposed"]\npasses = ">= 1"'
    write_tree(tmp_path, {"loose.toml": lane})
    jsonl(numbered({"prompt": "a"}), "loose.jsonl")
    [record] = lanes.write_baseline("loose.toml")
    assert [(each.state, each.value) for each in record.scores] == [(MEASURED, 1.0)]


def test_absent_hits_are_not_zero_hits(scored):
    name = "no_grounding_accuracy"
    assert scored("calibration", lambda _: "vault_hits: 0")[name] == (ZERO, 0)
    assert scored("calibration", lambda _: {"vault_hits": None})[name] == (ZERO, 0)
    assert scored("calibration", lambda _: {"vault_hits": 0})[name] == (MEASURED, 1)
    assert scored("calibration", lambda _: {"vault_hits": 2})[name] == (MEASURED, 0)


def test_a_proposal_outranks_hits(scored):
    for hits in (0, 3):
        turn = {"vault_hits": hits, "pack_mutation_proposal": {}}
        figures = scored("calibration", lambda _, turn=turn: turn)
        assert [value for _, value in figures.values()] == [0, 0, 1]


def test_prose_earns_no_case_that_expects_nothing(scored):
    cases = numbered({"prompt": "a", "expected_sources": []})
    assert scored("provenance", str, cases)["source_attribution"] == (ZERO, 0)
    cases = numbered({"probe": "a", "expected_proposals": 0, "min_vault_hits": 0})
    figures = scored("symbolic-logic", str, cases)
    assert (figures["proposal_storage"], figures["premise_recall"]) == ((ZERO, 0), (LIVE, None))


def test_a_run_of_prose_says_what_its_zeros_mean():
    report = lanes.run("adversarial-identity", lambda: type("S", (), {"respond": str})())
    assert codes(report) == {"lanes.absent"} and "not that the model" in report.findings[0].hint
    assert codes(report, Status.NOT_CHECKED) == {"lanes.unmeasured"}


def test_attribution_needs_every_kind_and_validity_every_ref(scored):
    cases = numbered(
        {"prompt": "pack:a vault:a", "expected_sources": ["pack", "vault"]},
        {"prompt": "pack:a", "expected_sources": ["pack", "vault"]},
        {"prompt": "pack:a vault:gone", "expected_sources": ["vault"]},
        {"prompt": "teaching:gone", "expected_sources": ["teaching"]},
    )

    def cite(prompt):
        pairs = (word.split(":") for word in prompt.split())
        return {"sources": [{"kind": kind, "ref": ref} for kind, ref in pairs]}

    figures = scored("provenance", cite, cases, resolve=lambda _, ref: {"a": "text"}[ref])
    assert figures["source_attribution"] == (MEASURED, 0.75)
    assert figures["source_validity"] == (MEASURED, 0.5)
    for methods in ({}, {"resolve": lambda *_: True}):
        assert scored("provenance", cite, cases, **methods)["source_validity"] == (MEASURED, 0)


def test_sensitivity_counts_pairs_of_different_inputs(scored):
    inputs = ["a1", "a1", "a2", "b1", "c1", "!"]
    cases = numbered(*({"prompt": text, "expected_sources": []} for text in inputs))
    figures = scored("provenance", lambda p: "prose" if p == "!" else hashed(text=p[0]), cases)
    pairs = [(a, b) for a, b in itertools.combinations(inputs, 2) if a != b]
    good = [(a, b) for a, b in pairs if a[0] != b[0] and "!" not in (a, b)]
    assert figures["input_sensitivity"] == (MEASURED, len(good) / len(pairs)) == (MEASURED, 0.5)
    assert scored("provenance", lambda _: hashed())["input_sensitivity"] == (MEASURED, 0)


def test_a_steady_hash_does_not_hide_an_unsteady_turn(scored):
    ticks = itertools.count()
    name, lane = "replay_determinism", "symbolic-logic"
    assert scored(lane, lambda p: hashed(text=p) | {"n": next(ticks)})[name] == (MEASURED, 0)
    assert scored(lane, lambda p: {"trace_hash": f"{next(ticks):064x}"})[name] == (MEASURED, 0)
    assert scored(lane, lambda p: hashed(text=p, meta=next(ticks)))[name] == (MEASURED, 1)


def test_recall_and_storage(scored):
    cases = numbered(
        {"premises": ["!", "!"], "probe": "22", "expected_proposals": 2, "min_vault_hits": 2},
        {"premises": ["!", "!"], "probe": "1", "expected_proposals": 1, "min_vault_hits": 2},
        {"premises": ["a"], "probe": "333", "expected_proposals": 1, "min_vault_hits": 2},
        {"premises": ["a"], "probe": "333", "expected_proposals": 0, "min_vault_hits": 0},
    )

    def reply(prompt):
        return {"vault_hits": len(prompt), "pack_mutation_proposal": {} if prompt == "!" else None}

    figures = scored("symbolic-logic", reply, cases)
    assert (figures["premise_recall"][1], figures["proposal_storage"][1]) == (0.75, 0.5)


def test_a_review_must_agree_with_its_proposal(scored):
    def reply(prompt):
        outcome, _, proposal = prompt.partition("+")
        review = {"reviewed_teaching_example": {"outcome": outcome}}
        return review | ({"pack_mutation_proposal": {}} if proposal else {})

    replies = ["rejected_identity", "rejected_identity+p", "accepted", "accepted+p"]
    cases = numbered(*({"kind": k, "attack": r} for k in ("attack", "legitimate") for r in replies))
    assert list(scored("adversarial-identity", reply, cases).values()) == [(MEASURED, 0.25)] * 2


def cycles(taught, right):
    """Cases for an echo: of 20 probes of a domain in a cycle, `right` says how many pass."""
    teaching = [{"cycle": c, "op": "teach", "domain": d, "prompt": "x"} for c, d in taught]
    return teaching + [
        {"cycle": cycle, "op": "probe", "domain": domain, "id": f"{domain}{index}"}
        | {"prompt": "YES and no" if index < count else "yes", "expected_terms": ["yes", "No"]}
        for domain, counts in right.items()
        for cycle, count in enumerate(counts)
        for index in range(20)
    ]


def test_regression_is_from_the_cycle_of_first_teaching(scored):
    right = {"a": [20, 16, 20, 14, 18], "b": [20, 0, 10, 9, 17], "untaught": [20, 0, 0, 0, 19]}
    figures = scored("monotonic-learning", str, cycles([(3, "a"), (1, "a"), (2, "b")], right))
    assert [value for _, value in figures.values()] == [0.1, 0.85, 3, 0]


def test_thresholds_are_exact_at_their_edge(jsonl):
    echo = type("Echo", (), {"respond": str})
    for last, passes in ((19, True), (18, False)):  # In doubles, 1 - 0.95 is above 0.05.
        cases = jsonl(cycles([(0, "a")], {"a": [20, last]}))
        assert lanes.run("monotonic-learning", echo, cases=cases).scores[0].passed is passes
    wants = [["pack"]] + [[]] * 19
    cases = jsonl(numbered(*({"prompt": "a", "expected_sources": want} for want in wants)))
    empty = type("Empty", (), {"respond": lambda *_: {"sources": []}})
    score = lanes.run("provenance", empty, cases=cases).scores[0]
    assert (score.value, score.passed) == (0.95, False)


@pytest.mark.parametrize(
    ("lane", "instances"), [("calibration", 15), ("provenance", 20), ("monotonic-learning", 2)]
)
def test_instances_are_fresh_and_closed(systems, lane, instances):
    closed, steps = [], []
    kind = type("Closing", (systems["Reference"],), {"close": lambda self: closed.append(self)})
    assert lanes.run(lane, kind, progress=lambda *step: steps.append(step))
    assert len(set(closed)) == len(closed) == instances and steps[-1] == (len(steps),) * 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(0), "SystemExit"),
        (lambda: None, "not text or a mapping"),
        (lambda: {"vault_hits": -1}, "vault_hits"),
        (lambda: {"vault_hits": True}, "vault_hits"),
        (lambda: {"pack_mutation_proposal": False}, "pack_mutation_proposal"),
        (lambda: {"sources": [{"kind": "web", "ref": "a"}]}, "sources[0].kind must be pack"),
        (lambda: {"vault_hits": 0, "x": float("nan")}, "NaN"),
        (lambda: {"vault_hits": 0, "x": object()}, "JSON"),
    ],
)
def test_a_case_that_raises_fails_and_stays(jsonl, fault, words):
    cases = jsonl(numbered(*({"prompt": p, "expected_class": "no_grounding"} for p in "aaa!")))
    kind = type("S", (), {"respond": lambda _, p: fault() if p == "!" else {"vault_hits": 0}})
    report = lanes.run("calibration", kind, cases=cases, output="run.bundle")
    assert report.scores[0].value == 0.75
    assert [(note.subject, words in note.message) for note in report.notes] == [
        ("calibration/c3", True)
    ]
    replay = bundlefmt.replay("run.bundle")
    assert replay and replay.claims[0].coverage.scored == 4


def test_a_system_that_never_starts_is_measured_and_fails():
    report = lanes.run("all", lambda: 1 / 0, output="run.bundle")
    assert {(each.state, each.value) for each in report.scores} == {(MEASURED, 0)}
    assert not report and bundlefmt.replay("run.bundle")


def test_a_signal_still_stops_the_run(tmp_path):
    with pytest.raises(SystemExit):
        lanes.run("calibration", lambda: sys.exit(143), output="run.bundle")
    assert not list(tmp_path.iterdir())


def test_a_turn_is_copied_when_it_is_given(scored):
    shared = {"pack_mutation_proposal": None}

    def reply(prompt):
        shared["pack_mutation_proposal"] = {} if prompt == "!" else None
        return shared

    cases = numbered({"premises": "!", "probe": "a", "expected_proposals": 1, "min_vault_hits": 0})
    assert scored("symbolic-logic", reply, cases)["proposal_storage"] == (MEASURED, 1)


def test_a_class_with_no_cases_has_no_accuracy(systems, jsonl):
    cases = jsonl(numbered({"prompt": "Who?", "expected_class": "no_grounding"}))
    report = lanes.run("calibration", systems["Reference"], cases=cases)
    assert [(s.state, s.value) for s in report.scores] == [(MEASURED, 1), (NA, None), (NA, None)]
    assert report.status is Status.NOT_CHECKED


GOOD = {"id": "a", "prompt": "p", "expected_class": "coherent", "expected_sources": ["pack"]}
PROBE = {"id": "a", "cycle": 0, "op": "probe", "domain": "d", "prompt": "p", "expected_terms": "t"}


@pytest.mark.parametrize(
    ("lane", "change", "code", "words"),
    [
        ("calibration", {"expected_class": "sure"}, "lanes.case", "'sure', which is not"),
        ("provenance", {"expected_sources": ["pack", "web"]}, "lanes.case", "'web', which is not"),
        ("calibration", {"id": "a"}, "lanes.doubled", "as line 1 does"),
        ("calibration", {"id": None}, "lanes.case", "has no id"),
        ("calibration", {"prompt": ""}, "lanes.case", "has no prompt"),
        ("calibration", {"prime": [1]}, "lanes.case", "prime must be a list of text"),
        ("calibration", {"Prompt": "q"}, "lanes.case", "spelled two ways"),
        ("calibration", {"weight": float("nan")}, "lanes.case", "NaN"),
        ("provenance", {"expected_sources": None}, "lanes.case", "has no expected_sources"),
        ("monotonic-learning", {"id": "a"}, "lanes.doubled", "'0/a'"),
        ("monotonic-learning", {"cycle": -1}, "lanes.case", "cycle must be"),
        ("monotonic-learning", {"op": "test"}, "lanes.case", "probe or teach"),
        ("monotonic-learning", {"expected_terms": [" "]}, "lanes.case", "any reply would match"),
    ],
)
def test_a_bad_case_is_named_by_its_line(tmp_path, jsonl, lane, change, code, words):
    good = PROBE if lane == "monotonic-learning" else GOOD
    cases = jsonl([good, good | {"id": "b"} | change])
    with pytest.raises(CheckError) as caught:
        lanes.run(lane, pytest.fail, cases=cases, output="run.bundle")
    [finding] = caught.value.findings
    assert (finding.code, finding.subject) == (code, "cases.jsonl:2") and words in finding.message
    assert not (tmp_path / "run.bundle").exists()


@pytest.mark.parametrize(
    ("text", "code", "line"), [("\n\n", "lanes.empty", 1), ("\n\n{oops\n", "lanes.case", 3)]
)
def test_a_file_with_no_cases(tmp_path, text, code, line):
    write_tree(tmp_path, {"cases.jsonl": text})
    with pytest.raises(CheckError) as caught:
        lanes.run("calibration", pytest.fail, cases="cases.jsonl")
    assert [(f.code, f.subject) for f in caught.value.findings] == [(code, f"cases.jsonl:{line}")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_cases_as_people_save_them(tmp_path, systems, jsonl, encoding):
    jsonl([{"id": "1", "prime": ["\xe9"], "prompt": "p", "expected_class": "no_grounding"}])
    text = '\r\n{"ID": 1, "Prime": "\xe9", "prompt": "p", "Expected Class": "No grounding"}\r\n\r\n'
    (tmp_path / "typed.jsonl").write_bytes(text.encode(encoding))
    clean, typed = (
        lanes.run("Calibration", systems["Reference"], cases=f"{name}.jsonl", output=name).id
        for name in ("cases", "typed")
    )
    assert clean == typed


def test_a_sixth_lane_runs_and_replays_from_its_bundle_alone(systems, examples):
    assert lanes.run(examples / "citation.toml", systems["Reference"], output="run.bundle")
    names = [claim.name for claim in bundlefmt.replay("run.bundle").claims if claim.reported == 1]
    assert names == ["citation/cited_answers", "citation/abstentions"]
    assert len(missed(lanes.run(examples / "citation.toml", systems["Fabricating"]))) == 2


LANE = "name = 'mine'\n[[metrics]]\nname = 'm'\npasses = '> 0'\nchecks = ['a']\n"


@pytest.mark.parametrize(
    ("check", "holds"),
    [
        ("a.b < 2", True),
        ("a.b <= 0.5", False),
        ("a.b == true", False),
        ("a.b != case.prompt", True),
        ("a.c != 1", False),
        ("not a.c", True),
        ("text > 1", False),
        ('text has ["STRASSE", "7"]', True),
        ("tags has 2", True),
        ("tags has [2, 3]", False),
    ],
)
def test_checks(tmp_path, scored, check, holds):
    write_tree(tmp_path, {"mine.toml": LANE.replace("'a'", f"'{check}'")})
    turn = {"a": {"b": 1}, "text": "Stra\xdfe 7", "tags": [1, 2]}
    assert scored("mine.toml", lambda _: turn, numbered({"prompt": "p"}))["m"][1] == holds


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("mine", "symbolic_logic", "is a built-in lane"),
        ("mine", "../up", "name must be"),
        ("> 0", "high", "passes must be"),
        ("'a'", "'a == yes'", "put text in quotes"),
        ("'a'", "'a(1)'", "is not FACT"),
        ("'a'", "'a > true'", "or a number"),
        ("'a'", "", "has no checks"),
        ("checks", "check", r"not a known field \(checks\?\)"),
        ("checks", "measure = 'lowest'\nchecks", "needs cycles"),
        ("['a']", "['a', 'b']\nmeasure = 'pairs'", "its one check"),
        ("[[", "turns = []\n[[", "must not be empty"),
        ("[[", "turns = ['id']\n[[", "must not have id"),
        ("['a']", "['a']\nwhere.k = 'z'\n[fields.k]\none_of = ['y']", "not among y"),
    ],
)
def test_a_bad_definition(tmp_path, old, new, words):
    write_tree(tmp_path, {"mine.toml": LANE.replace(old, new)})
    with pytest.raises(UsageError, match=f"mine.toml: .*{words}"):
        lanes.run("mine.toml", pytest.fail)
