"""Writing a model as ONNX and a ``tokenizer.json``, for `sktext.runtime` or any other language."""
