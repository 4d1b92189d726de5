"""The registry as its operator, submitters, readers and witnesses use it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import bundlefmt
import needs
from bundlefmt import CheckError, Report, Status, UsageError, registry, signing
from bundlefmt.findings import failed
from support import cli, codes, read_tree, write_tree


def ok(command):
    outcome = cli(*command.split())
    assert outcome.exit == 0, outcome.err + outcome.out
    return outcome


def refused(command):
    outcome = cli(*command.split(), "--json")
    assert outcome.exit == 1, outcome.err + outcome.out
    return {f["code"] for f in outcome.json["findings"] if f["status"] == "failed"}


def test_publish_verify_deprecate(shop, backend):
    one, two = shop.bundle("a"), shop.bundle("b")
    ok("registry publish reg a.bundle --name Acme/X --version 1.0 --key op")
    ok("registry publish reg b.bundle --name acme/x --version 2.0 --key op")
    verify = "verify a.bundle --trust reg/trust.toml"
    assert "cannot show a later deprecation" in ok(f"{verify} --name acme/x@1.0").out
    assert refused(f"{verify} --name acme/x@2.0") == {"release.name"}
    assert ok("registry resolve reg ACME/x --trust reg/trust.toml").out == two + "\n"
    ok(f"{verify} --registry reg")
    deprecate = "registry deprecate reg acme/x@1.0 --successor acme/x@2.0 --reason old --key op"
    assert [ok(f"{deprecate} --json").json["added"] for _ in range(2)] == [True, False]
    assert refused(f"{verify} --registry reg") == {"release.deprecated"}
    listing = ok("registry list reg")
    assert "log.untrusted" in listing.err
    assert "deprecated in favour of acme/x@2.0: old" in listing.out
    assert [r["id"] for r in ok("registry list reg acme/x --json").json["releases"]] == [one, two]
    ok("registry audit reg --trust reg/trust.toml")
    assert "give the registry's trust.toml" in cli("verify", "a.bundle", "--trust", "op.pub").out


def test_twice_is_once_and_a_name_is_bound_for_ever(shop):
    shop.publish("1")
    before = read_tree("reg")
    assert (
        "was already entry 1"
        in ok("registry publish reg 1.d --name acme/x --version 1 --key op").out
    )
    shop.bundle("b")
    assert refused("registry publish reg b.bundle --name acme/x --version 1 --key op") == {
        "registry.rebound"
    }
    assert read_tree("reg") == before
    assert not os.path.exists("b.bundle.tlog-proof")


def test_a_submitter_from_first_to_last(shop):
    id = shop.bundle("a")
    submit = f"registry submit a.bundle --origin {shop.origin} --key alice --force --version"
    admit = "registry admit reg a.bundle.entry --key op"
    shutil.copy(shop.trust, "old.toml")
    ok(f"{submit} 1 --name alice/x")
    assert refused(admit) == {"registry.unauthorized"}
    ok("registry add-key reg alice.pub --names alice/* --key op")
    ok(admit)
    ok("verify a.bundle --trust reg/trust.toml --name alice/x@1")
    assert refused("verify a.bundle --trust old.toml") == {"signer.untrusted"}
    with shop.open() as opened:
        (release,) = opened.find(id)
        with opened.open(release) as tree:
            assert tree.read("a.txt") == b"a" * 99
    assert (release.index, release.by_operator) == (2, False)
    assert release.submitter == signing.load_public_key("alice.pub")

    ok(f"{submit} 2 --name alice/x")
    shop.bundle("b")
    assert refused(f"{admit} b.bundle") == {"store.id"}
    ok(f"{submit} 2 --name alice/x".replace(shop.origin, "elsewhere"))
    assert refused(admit) == {"registry.origin"}
    ok(f"registry submit-deprecation alice/x@1 --origin {shop.origin} --key alice -o d")
    ok("registry admit reg d --key op")
    revoke = "registry revoke-key reg alice.pub --key op --json"
    assert [ok(f"{revoke} {more}").json["added"] for more in ("", "", "--since 2")] == [1, 0, 1]
    assert refused("verify a.bundle --trust reg/trust.toml --registry reg") == {"release.revoked"}
    ok(f"{submit} 2 --name alice/x")
    assert refused(admit) == {"registry.revoked-key"}
    assert refused("registry add-key reg alice.pub --names alice/* --key op") == {
        "registry.revoked-key"
    }
    assert [note.code for note in shop.audit().notes] == ["release.revoked"]
    assert shop.audit()


def test_another_administrator(shop):
    ok("registry init two --origin two --key op --admin bob.pub")
    ok("registry add-key two alice.pub --key op --author bob")
    assert refused("registry add-key two w.pub --key op --author alice") == {
        "registry.unauthorized"
    }
    assert (
        "is not the key of the log"
        in cli("registry", "add-key", "two", "w.pub", "--key", "bob").err
    )


def test_seals_travel_with_a_release(shop):
    shop.bundle("a")
    ok("sign a.bundle --key alice")
    ok("registry publish reg a.bundle --name acme/x --version 1 --key op")
    policy = Path(shop.trust).read_text().replace("threshold = 1", "threshold = 2")
    alice = Path("alice.pub").read_text().strip()
    Path("two.toml").write_text(f'{policy}[[signer]]\nkey = "{alice}"')
    assert ok("registry fetch reg acme/x --trust two.toml").out == "x-1.bundle\n"
    ok("verify x-1.bundle --trust two.toml --name acme/x@1")
    ok("verify x-1.bundle --trust alice.pub")
    assert cli("registry", "fetch", "reg", "acme/x").exit == 2
    shop.publish("2")
    assert refused("registry resolve reg acme/x --trust two.toml") == {"signer.threshold"}
    ok("registry fetch reg acme/x -o x-1.bundle --force")
    assert not os.path.exists("x-1.bundle.sig")
    ok("sign a.bundle --key bob")
    assert (
        ".sig file too"
        in ok("registry publish reg a.bundle --name acme/x --version 1 --key op").err
    )


@pytest.mark.parametrize("fault", ["store.id", "store.missing", "damage"])
def test_a_wrong_stored_bundle_is_found_and_mended(shop, fault):
    stored = Path(f"reg/bundles/{shop.publish('1').id}.bundle")
    shop.bundle("b")
    data = stored.read_bytes()
    stored.write_bytes(
        Path("b.bundle").read_bytes()
        if fault == "store.id"
        else data[:30] + bytes([data[30] ^ 1]) + data[31:]
    )
    if fault == "store.missing":
        stored.unlink()
    before = os.listdir()
    found = refused("registry fetch reg acme/x")
    assert os.listdir() == before
    assert codes(shop.audit()) == found
    assert fault == "damage" or found == {fault}
    assert shop.audit(bundles=False)
    ok("registry publish reg 1.bundle --name acme/x --version 1 --key op")
    assert shop.audit()


def test_what_is_refused_leaves_nothing(shop):
    shop.publish("0")
    before = read_tree("reg")
    seen = []

    def admission(path):
        seen.append(bundlefmt.verify(path).ok)
        return Report((failed("x.y", path, "no"),))

    with pytest.raises(CheckError, match=r"^1\.bundle: no"):
        shop.publish("1", admission=admission)
    assert seen == [True]
    outcome = cli(
        *[
            "registry",
            "publish",
            "reg",
            "1.bundle",
            "--name",
            "a",
            "--version",
            "1",
            "--key",
            "op",
            "--require-replay",
        ]
    )
    assert outcome.exit in (1, 3)
    for name in ("a b", "../a", "a@1", "\u212a", "", "a" * 129):
        assert (
            cli(
                "registry",
                "publish",
                "reg",
                "1.bundle",
                "--name",
                name,
                "--version",
                "1",
                "--key",
                "op",
            ).exit
            == 2
        )
    with pytest.raises(UsageError, match="reason"):
        registry.deprecate("reg", "acme/x@0", key="op", reason="x" * 1025)
    assert read_tree("reg") == before


def test_require_replay(shop):
    shutil.copytree(needs.ROOT / "docs/examples/claims/sheet", "sheet")
    publish = "registry publish reg sheet --name a --key op --require-replay --version"
    ok(f"{publish} 1")
    before, claims = read_tree("reg"), Path("sheet/claims.json")
    claims.write_text(claims.read_text().replace("0.50", "0.90"))
    assert refused(f"{publish} 2")
    ok(f"registry submit sheet --origin {shop.origin} --name a --version 2 --key op")
    assert refused("registry admit reg sheet.entry --key op --require-replay")
    assert read_tree("reg") == before


def test_withheld_content_is_asked_for_and_never_replaces_more(shop):
    for name in ("some", "all"):
        shutil.copy(needs.ROOT / f"vectors/bundle/valid/withheld-{name}.bundle", name)

    def publish(name, **options):
        logged = bundlefmt.publish("reg", name, name="a", version="1", key="op", **options)
        return Path(f"reg/bundles/{logged.id}.bundle").read_bytes()

    with pytest.raises(CheckError, match="is withheld"):
        publish("all")
    stored = [publish(name, allow_withheld=True) for name in ("all", "some", "all")]
    assert stored == [Path(name).read_bytes() for name in ("all", "some", "some")]
    assert cli("registry", "fetch", "reg", "a").exit == 3
    ok("registry fetch reg a --allow-withheld")
    assert shop.audit()
    assert "content.withheld" in codes(shop.audit(), Status.NOT_CHECKED)


def test_a_release_from_an_earlier_view_is_checked_anew(shop):
    registry.add_key("reg", "alice.pub", key="op")
    shop.publish("1", author="alice")
    with shop.open() as opened:
        release = opened.resolve("acme/x").release
    registry.revoke_key("reg", "alice.pub", key="op", since=0)
    with shop.open() as opened, pytest.raises(CheckError, match="distrusted"):
        opened.check(release)


def test_init_never_starts_a_second_history(shop):
    shop.publish("1")
    with pytest.raises(FileExistsError):
        registry.init("reg", origin="other", key="op")
    with pytest.raises(UsageError, match="has signed a log called"):
        registry.init("again", origin=shop.origin, key="op")
    registry.init("odd/reg", origin='a"""\\b', key="op")
    assert registry.audit("odd/reg", trust="odd/reg/trust.toml")


def test_a_clone_with_autocrlf_is_intact(shop):
    shop.publish("1")
    git = [
        needs.program("git"),
        "-c",
        "user.name=a",
        "-c",
        "user.email=a@b",
        "-c",
        "core.autocrlf=true",
    ]
    for step in ("-C reg init", "-C reg add .", "-C reg commit -m x", "clone reg copy"):
        subprocess.run([*git, *step.split()], check=True, capture_output=True)
    assert registry.audit("copy", trust=shop.trust)


def test_a_witness(shop, monkeypatch):
    def cosign(time):
        with monkeypatch.context() as patch:
            patch.setenv("BUNDLEFMT_STATE_DIR", "witness-state")
            patch.setattr("bundlefmt.registry.witness.now", lambda: time)
            words = "registry cosign reg --trust reg/trust.toml --key w --name w1 -o c"
            return cli(*words.split())

    shop.publish("1")
    shutil.copytree("reg", "backup")
    line = cosign(1_000_000_000).out.strip()
    assert refused("registry attach reg c") == {"witness.unknown"}
    write_tree(
        ".", {shop.trust: Path(shop.trust).read_text().replace("quorum none", f"{line}\nquorum w1")}
    )
    verify = "verify 1.bundle --trust reg/trust.toml"
    assert refused(verify) == codes(shop.audit()) == {"witness.quorum"}
    ok("registry attach reg c")
    cosign(1_500_000_000)
    ok("registry attach reg c")
    assert Path("reg/checkpoint").read_text() == Path("c").read_text()
    cosign(1_600_000_000)
    shop.publish("2")
    ok("registry attach reg c")  # The log has moved on meanwhile.
    ok("registry prove reg 1.bundle --trust reg/trust.toml")
    for command in (verify, f"{verify} --registry reg"):
        assert "logged no later than 2001-09-09T01:46:40Z" in ok(command).out
    assert refused("registry prove reg 2.bundle --trust reg/trust.toml") == {"witness.quorum"}
    assert refused("registry prove reg 2.bundle --name acme/x@1") == {"release.other-bundle"}
    assert codes(shop.audit(), Status.NOT_CHECKED) == {"witness.none"}
    assert any("2020-09-13" in finding.message for finding in shop.audit().findings)

    assert cosign(1_700_000_000).exit == 0
    signed = Path("c").read_bytes()
    shutil.copy("backup/checkpoint", "reg")
    assert "log.rollback" in cosign(1_700_000_001).err
    monkeypatch.setenv("BUNDLEFMT_STATE_DIR", "a-forgetful-operator")
    shutil.rmtree("reg")
    shutil.copytree("backup", "reg")
    shop.publish("3")
    assert "log.fork" in cosign(1_700_000_002).err
    assert Path("c").read_bytes() == signed
    assert refused("registry attach reg c") == {"log.fork"}
