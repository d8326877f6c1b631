"""How far rjieba's tokens agree with jieba's, and how fast each is.

python examples/benchmarks/engines.py FOLDER
"""

import sys
import time
from difflib import SequenceMatcher
from pathlib import Path

import pandas as pd
from _measure import read_split

from sktext import JiebaTokenizer

texts = pd.concat(read_split(Path(sys.argv[1]), split) for split in ("train", "test"))["text"]
tokens = {}
for engine in ("rjieba", "jieba"):
    tokenizer = JiebaTokenizer(engine=engine).fit(texts)
    tokenizer.transform(["载入词典"])
    started = time.process_time()
    tokens[engine] = tokenizer.transform(texts)
    speed = texts.str.len().sum() / (time.process_time() - started)
    print(f"{engine}: {speed / 1e6:.2f} M characters a second")

same = total = 0
for a, b in zip(*tokens.values(), strict=True):
    total += max(len(a), len(b))
    same += (
        len(a) if a == b else sum(m.size for m in SequenceMatcher(None, a, b).get_matching_blocks())
    )
print(f"{same:,} of {total:,} tokens agree: {same / total:.4%}")
