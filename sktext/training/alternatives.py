"""What skorch offers that these networks lack, and the way that works instead."""

_OWN_MODULE = (
    "Its layers' settings are plain parameters, such as dropout. For other layers, override "
    "build_layers or initialize_module."
)
_OWN_BATCHES = (
    "Rows are shuffled and batched by length. Set batch_size, weigh rows with sample_weight or "
    "class_weight, or change a batch in train_step."
)
_OWN_DATASET = "Put a transformer before it in a Pipeline."
_OWN_SPLIT = (
    "Set validation_fraction, hold nothing out with early_stopping=False, or pass X_val and y_val "
    "to fit."
)
_OWN_COMPILE = "Leave it out: accelerate=True, the default, replays steps as graphs on a GPU."

_PARAMETERS = {
    "module": _OWN_MODULE,
    "iterator_train": _OWN_BATCHES,
    "iterator_valid": _OWN_BATCHES,
    "dataset": _OWN_DATASET,
    "train_split": _OWN_SPLIT,
    "compile": _OWN_COMPILE,
    "classes": "They come from y, or from partial_fit(classes=...).",
    "predict_nonlinearity": "predict_proba gives probabilities, and forward the logits.",
    "use_caching": "Scoring callbacks always predict afresh; leave it out.",
    "torch_load_kwargs": "load_params reads weights only; leave it out.",
}

# Training calls every other public method of skorch's.
NEVER_CALLED = {
    "initialize": "Override initialize_module, initialize_criterion or initialize_optimizer.",
    "initialize_virtual_params": "Declare a parameter, which takes effect at the next fit.",
    "torch_compile": _OWN_COMPILE,
    "get_dataset": _OWN_DATASET,
    "get_split_datasets": _OWN_SPLIT,
    "get_iterator": _OWN_BATCHES,
    "run_single_epoch": (
        "partial_fit trains for one epoch; train_step and the callbacks change what it does."
    ),
}


def explain_parameter(net: object, key: str) -> str | None:
    prefix = key.partition("__")[0]
    way = _PARAMETERS.get(prefix)
    if "__" in key and prefix.startswith(("module", "criterion", "optimizer")):
        way = way or "A further module's or optimiser's settings are parameters of your subclass."
    return way and f"{type(net).__name__} has no parameter {key}. {way}"


def explain_method(net: object, name: str) -> str:
    return f"{type(net).__name__} does not train through {name}. {NEVER_CALLED[name]}"
