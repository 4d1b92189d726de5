import json

import bundlefmt

answers = {"2 + 3": ("5", "5"), "7 + 8": ("16", "15"), "6 + 6": ("12", "12")}  # Your model's.
rows = [{"question": q, "response": said, "target": true} for q, (said, true) in answers.items()]
task = {"name": "sums", "samples": "samples.jsonl", "planned": 3, "scorer": "equals"}
task["claims"] = [{"metric": "accuracy", "value": 0.67}]
claims = {"format": "bundlefmt-claims-1", "tasks": [task]}
with bundlefmt.Writer("run.bundle") as bundle:
    bundle.add_bytes("samples.jsonl", "\n".join(map(json.dumps, rows)).encode())
    bundle.add_bytes("claims.json", json.dumps(claims).encode())
