task: sums
dataset_path: json
dataset_kwargs:
  data_files:
    test: questions/sums.jsonl
test_split: test
output_type: generate_until
description: "1 + 1 = 2\n14 + 20 = 34\n"
doc_to_text: "{{a}} + {{b}} ="
doc_to_target: "{{sum}}"
generation_kwargs:
  until: ["\n"]
  do_sample: false
  max_gen_toks: 8
filter_list:
  - name: number
    filter:
      - function: regex
        regex_pattern: "([0-9]+)"
      - function: take_first
metric_list:
  - metric: exact_match
    aggregation: mean
    higher_is_better: true
metadata:
  version: 1.0
