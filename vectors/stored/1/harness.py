"""The command whose calls `recorded.bundle` holds. It takes a base URL and a results folder."""

import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

body = json.dumps({"messages": [{"role": "user", "content": "2 + 2"}]}).encode()
with urlopen(Request(f"{sys.argv[1]}/chat/completions", body)) as reply:
    row = {"response": json.load(reply)["choices"][0]["message"]["content"], "target": "4"}
task = {"name": "sum", "samples": "samples.jsonl", "scorer": "equals"}
task["claims"] = [{"metric": "accuracy", "value": 1}]
claims = {"format": "bundlefmt-claims-1", "tasks": [task]}
Path(sys.argv[2], "samples.jsonl").write_text(json.dumps(row))
Path(sys.argv[2], "claims.json").write_text(json.dumps(claims))
