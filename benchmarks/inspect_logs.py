"""Write Inspect logs of any size, by copying a sample that Inspect itself has just logged."""

import json
import math
import struct
import tempfile
import zipfile
import zlib
from functools import cache
from pathlib import Path
from random import Random

from lm_eval_runs import prose

from bundlefmt.bundle.zstd import zstd

QUESTION, RESPONSE, TARGET = "the-question", "the-response", "the-target"
_ZSTD = 93  # The zip method that Inspect uses, which `zipfile` writes only from Python 3.14 on.


@cache
def _real_log():
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import match

    output = ModelOutput.from_content("mockllm/model", RESPONSE)
    output.usage = ModelUsage(input_tokens=100, output_tokens=100, total_tokens=200)
    task = Task([Sample(QUESTION, target=TARGET)], scorer=match(), name="task")
    with tempfile.TemporaryDirectory() as folder:
        model = get_model("mockllm/model", custom_outputs=[output])
        eval(task, model=model, log_dir=folder, log_format="json", display="none")
        return next(Path(folder).glob("*.json")).read_text()


def _run(count, seed):
    """Return a header, and the samples that give its figures."""
    header, rng = json.loads(_real_log()), Random(seed)
    template = json.dumps(header.pop("samples")[0] | {"id": "the-id"})
    header.pop("reductions")
    texts = [json.dumps(prose(rng, rng.randint(150, 400)))[1:-1] for _ in range(min(count, 500))]
    right = [rng.random() < 0.7 for _ in range(count)]
    mean = sum(right) / count
    header["eval"]["task_id"] = f"run{seed}"
    header["eval"]["dataset"] |= {"samples": count, "sample_ids": list(range(count))}
    header["results"] |= {"total_samples": count, "completed_samples": count}
    (result,) = header["results"]["scores"]
    result["scored_samples"] = count
    result["metrics"]["accuracy"]["value"] = mean
    result["metrics"]["stderr"]["value"] = math.sqrt(mean * (1 - mean) / (count - 1))

    def sample(id):
        text = template.replace('"the-id"', str(id)).replace(QUESTION, rng.choice(texts))
        text = text.replace(RESPONSE, f"{rng.choice(texts)} {id if right[id] else 'none'}")
        return text.replace(TARGET, str(id)).replace('"value": "I"', '"value": "C"', -right[id])

    return header, map(sample, range(count))


def write_eval(path, count, seed=0):
    header, samples = _run(count, seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for id, text in enumerate(samples):
            _add(archive, f"samples/{id}_epoch_1.json", text.encode())
        _add(archive, "header.json", json.dumps(header).encode())


def _add(archive, name, data):
    """Store a zstd frame, and then declare it as the compressed form of `data`."""
    archive.writestr(name, zstd.compress(data))
    member, end = archive.getinfo(name), archive.fp.tell()
    member.compress_type, member.CRC, member.file_size = _ZSTD, zlib.crc32(data), len(data)
    archive.fp.seek(member.header_offset + 8)
    archive.fp.write(struct.pack("<H4xLLL", _ZSTD, member.CRC, member.compress_size, len(data)))
    archive.fp.seek(end)


def write_json(path, count, sample_bytes):
    """Write a `.json` log of an agent's kind: each sample has many long model calls."""
    header, samples = _run(count, 0)
    text, scores = prose(Random(0), 20_000), []
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(header)[:-1] + ', "samples": [')
        for id, sample in enumerate(map(json.loads, samples)):
            call = next(each for each in sample["events"] if each["event"] == "model")
            long_call = call | {"input": [{"role": "user", "content": text}]}
            sample["events"] += [long_call] * (sample_bytes // len(json.dumps(long_call)))
            file.write(("," if id else "") + json.dumps(sample))
            scores.append(sample["scores"]["match"] | {"sample_id": id})
        reductions = [{"scorer": "match", "samples": scores}]
        file.write(f'], "reductions": {json.dumps(reductions)}}}')
