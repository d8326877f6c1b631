"""The README of an exported folder."""

from typing import Any

_PAGE = """\
# A text classifier, exported by sktext

`model.onnx` takes the `input_ids` that `tokenizer.json` makes, and gives the `probabilities` of the
`classes` in `config.json`. {choice}
A title goes before its text, with `title_separator` between.
{open_set}
## Python

Run `pip install onnxruntime tokenizers numpy`, and then, in this folder:

```python
import json, pathlib, numpy as np, onnxruntime, tokenizers

config = json.loads(pathlib.Path("config.json").read_bytes())
tokenizer = tokenizers.Tokenizer.from_file("tokenizer.json")
tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from 1.0 on
session = onnxruntime.InferenceSession("model.onnx")

def predict_proba(texts):
    encodings = tokenizer.encode_batch([text.encode(errors="replace").decode() for text in texts])
    ids = np.array([encoding.ids for encoding in encodings], dtype=np.int64)
    return session.run(["probabilities"], {{"input_ids": ids}})[0]

print([{python} for row in predict_proba(["Where is my parcel?", "快递到哪了？"])])
```

A batch is padded to its longest text, so give long texts a few at a time.

## Node

Run `npm install onnxruntime-node tokenizers`, and save this as a `.cjs` file in this folder:

```js
const {{ InferenceSession, Tensor }} = require("onnxruntime-node");
const tokenizer = require("tokenizers").Tokenizer.fromFile("tokenizer.json");
const config = require("./config.json"), session = InferenceSession.create("model.onnx");

async function predict(text) {{
  const ids = (await tokenizer.encode(text.replace(/\\p{{Surrogate}}/gu, "?"))).getIds();
  const input_ids = new Tensor("int64", BigInt64Array.from(ids, BigInt), [1, ids.length]);
  const row = (await (await session).run({{ input_ids }})).probabilities.data;
  return {node};
}}
Promise.all(["Where is my parcel?", "快递到哪了？"].map(predict)).then(console.log);
```
"""
_ONE_LABEL = {
    "choice": "A text's label is the likeliest.",
    "python": 'config["classes"][row.argmax()]',
    "node": "config.classes[row.indexOf(Math.max(...row))]",
}
_SEVERAL_LABELS = {
    "choice": "A text's labels are those above `label_threshold`. If `min_labels` is\n"
    "1, its likeliest is always among them.",
    "python": '[c for n, c in enumerate(config["classes"]) if row[n] > config["label_threshold"] '
    'or config["min_labels"] and n == row.argmax()]',
    "node": """config.classes.filter((_, column) => row[column] > config.label_threshold
    || (config.min_labels && column === row.indexOf(Math.max(...row))))""",
}
_OPEN_SET = """\
The likeliest class is `unknown_label` just where the second output, `novelty`, is above
`novelty_threshold`, which is built into the graph.
"""


def compose_readme(config: dict[str, Any]) -> str:
    """No class's name is in it, as a page would read that as markup."""
    labels = _ONE_LABEL if config["labels"] == "single" else _SEVERAL_LABELS
    return _PAGE.format(**labels, open_set="" if config["unknown_label"] is None else _OPEN_SET)
