import re
import shlex

import bundlefmt
import needs
from support import cli, write_tree


def test_the_release_managers_guide(tmp_path, monkeypatch, backend):
    monkeypatch.chdir(tmp_path)
    for name in ("run", "fixed", "alice"):
        bundlefmt.pack(write_tree(name, {"results.json": name}), f"{name}.bundle")
    page = (needs.ROOT / "docs" / "releasing.md").read_text("utf-8")
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    assert len(commands) > 15
    for command in commands:
        outcome = cli(*shlex.split(command)[1:])
        assert outcome.exit == 0, (command, outcome.err)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
