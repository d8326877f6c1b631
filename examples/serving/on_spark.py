"""Label a Parquet table on Spark.

    pip install pyspark
    spark-submit examples/serving/on_spark.py MODEL INPUT OUTPUT

MODEL is an exported folder, for one label a row, and INPUT has a column `text`. Executors need
sktext and onnxruntime, but not the folder: the model travels by value.
"""

import sys

import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql.functions import pandas_udf

from sktext import load_exported, triage

folder, source, target = sys.argv[1:]
spark = SparkSession.builder.appName("sktext").getOrCreate()
# Each Python worker unpickles a broadcast once, however many tasks it runs.
model = spark.sparkContext.broadcast(load_exported(folder, n_threads=1))


@pandas_udf("prediction string, probability double")
def classify(texts: pd.Series) -> pd.DataFrame:
    texts = texts.fillna("").str.strip()
    answers = triage(model.value, texts)[["prediction", "probability"]]
    return answers.astype({"prediction": str}).where(texts != "")


rows = spark.read.parquet(source).withColumn("answer", classify("text"))
rows.select("*", "answer.*").drop("answer").write.parquet(target)
