"""Running an exported folder. It needs only onnxruntime, tokenizers and numpy."""
