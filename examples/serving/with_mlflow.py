"""Train a model, log it and its held-out score to MLflow, and load it back from there.

    pip install mlflow
    python examples/serving/with_mlflow.py DATA

Wherever the logged model is loaded, install sktext from a clone first.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import pandas as pd

import sktext


class Classifier(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        self.model = sktext.load_exported(context.artifacts["export"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        return sktext.triage(self.model, model_input)


trained = sktext.train_model(sys.argv[1], "fast")
record, example = trained.model.record_, pd.DataFrame({"text": ["Where is my parcel?"]})
with mlflow.start_run(), TemporaryDirectory() as scratch:
    mlflow.log_params({name: record[name] for name in ("recipe", "rows")})
    mlflow.log_metrics({name: record["held_out"][name] for name in ("accuracy", "macro_f1")})
    logged = mlflow.pyfunc.log_model(
        name="classifier",
        python_model=Classifier(),
        artifacts={"export": str(sktext.export_model(trained.model, Path(scratch, "export")))},
        # MLflow stores the example, so it is none of the users' texts.
        input_example=example,
        # Left to guess, MLflow would look for sktext on PyPI.
        pip_requirements=["onnxruntime", "tokenizers", "pandas"],
    )
print(logged.model_uri)
print(mlflow.pyfunc.load_model(logged.model_uri).predict(example))
