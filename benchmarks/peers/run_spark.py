"""Spark's ALS, in one local JVM. The ratings are cached in Spark before the clock starts."""

import os
import tempfile

from exchange import Job

job = Job("pyspark")
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
from pyspark.ml.recommendation import ALS  # noqa: E402
from pyspark.sql import DataFrame, SparkSession  # noqa: E402


def factors(frame: DataFrame, size: int) -> np.ndarray:
    table = np.zeros((size, job.settings["rank"]))
    for row in frame.collect():
        table[row.id] = row.features
    return table


with tempfile.TemporaryDirectory() as folder:
    rows, cols, shape = job.indices("rows", "cols", "shape")
    table = {"user": rows, "item": cols, "rating": job.arrays["values"].astype("float32")}
    pd.DataFrame(table).to_parquet(f"{folder}/ratings.parquet", row_group_size=2**20)
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "6g",
        "spark.local.dir": folder,
        "spark.sql.warehouse.dir": folder,
        "spark.ui.enabled": "false",
    }
    spark = SparkSession.builder.master(f"local[{job.threads}]").config(map=settings).getOrCreate()
    spark.sparkContext.setCheckpointDir(f"{folder}/checkpoints")  # or long runs overflow the stack
    ratings = spark.read.parquet(f"{folder}/ratings.parquet").cache()
    ratings.count()
    als = ALS(numUserBlocks=job.threads, numItemBlocks=job.threads, seed=0, **job.settings)
    als.copy({als.maxIter: 1}).fit(ratings.limit(100_000))  # lets the JVM compile the hot code
    model = job.time(lambda: als.fit(ratings))
    job.finish(
        left=factors(model.userFactors, shape[0]), right=factors(model.itemFactors, shape[1])
    )
    spark.stop()
