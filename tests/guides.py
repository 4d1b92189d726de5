"""Running the examples of a page of the docs, as they are written."""

import os
import re
import subprocess
import sysconfig

import needs


def blocks(page, language):
    text = (needs.ROOT / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell(script, places=()):
    """Run a script, which must succeed. `places` maps the page's addresses to the test's own."""
    for theirs, ours in dict(places).items():
        script = script.replace(theirs, ours)
    path = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    command = [needs.program("bash"), "-eo", "pipefail", "-c", script]
    done = subprocess.run(command, env=os.environ | path, capture_output=True, text=True)
    assert done.returncode == 0, (script, done.stdout, done.stderr)
    return done.stdout


def console(block):
    """Run each line that begins with `$`, and find what is shown below it in its output."""
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        printed = shell(command)
        assert all(part in printed for part in shown.split("...\n")), printed
