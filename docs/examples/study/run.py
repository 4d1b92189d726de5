"""Run the attempts of a declared study on local models: `python run.py STUDY`."""

import platform
import sys
import zlib
from functools import cache

import torch
import transformers

from bundlefmt.study import Study

LOADERS = {
    "decoder": transformers.AutoModelForCausalLM,
    "encoder-decoder": transformers.AutoModelForSeq2SeqLM,
}


@cache
def load(system_class, name, revision):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
    return tokenizer, LOADERS[system_class].from_pretrained(name, revision=revision)


study = Study(sys.argv[1])
for cell in study.pending():
    with study.attempt(cell) as attempt:
        system, prompt = attempt.system, attempt.case.prompt
        tokenizer, model = load(system.system_class, system.model_id, system.revision)
        if tokenizer.chat_template:
            chat = [{"role": "user", "content": prompt}]
            prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        settings = {"max_new_tokens": 16, "do_sample": True, "temperature": 0.7}
        torch.manual_seed(seed := zlib.crc32(str(cell).encode()))

        attempt.request({"prompt": prompt, "seed": seed, **settings})
        given = tokenizer(prompt, return_tensors="pt")
        length = given["input_ids"].shape[1]
        tokens = model.generate(**given, **settings)[0]
        tokens = tokens[1:] if model.config.is_encoder_decoder else tokens[length:]
        text = tokenizer.decode(tokens, skip_special_tokens=True)
        attempt.response(text, input_tokens=length, output_tokens=len(tokens))
        attempt.resource_fact("hardware", f"{platform.machine()} CPU")
