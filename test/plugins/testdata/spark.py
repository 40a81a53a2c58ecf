"""Runs Spark for a test. Each line of input is a JSON request, and gets a line on descriptor 3."""

import json
import os
import sys
import urllib.request
from typing import Any

from pyspark.sql import SparkSession


def from_ui(spark: SparkSession, route: str) -> Any:  # noqa: ANN401
    context = spark.sparkContext
    with urllib.request.urlopen(f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/{route}") as answer:
        return json.load(answer)


def run(spark: SparkSession, sql: str) -> dict[str, Any]:
    """Returns a statement's rows, its query ID, and the figures that the UI shows for its stages."""
    rows = spark.sql(sql).collect()
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    execution = from_ui(spark, "sql?details=false&length=10000")[-1]
    figures: dict[str, int] = {}
    for job in execution["successJobIds"]:
        for stage in from_ui(spark, f"jobs/{job}")["stageIds"]:
            for counter in from_ui(spark, f"stages/{stage}")[0]["accumulatorUpdates"]:
                if counter["name"].startswith("lakecache."):
                    name = counter["name"].removeprefix("lakecache.").removesuffix("Nanos")
                    figures[name] = figures.get(name, 0) + int(counter["value"])
    return {"rows": rows, "id": f"{spark.sparkContext.applicationId}-sql-{execution['id']}", "figures": figures}


def partitions(spark: SparkSession, sql: str) -> dict[str, Any]:
    """Returns a row for each task of a scan: its preferred hosts, and its first file and offset."""
    scan = spark.sql(sql)._jdf.queryExecution().sparkPlan().collectLeaves().head().inputRDD()
    return {
        "rows": [
            [scan.preferredLocations(task).mkString(","), task.files()[0].toPath().toString(), task.files()[0].start()]
            for task in scan.partitions()
        ]
    }


def main() -> None:
    spark = SparkSession.builder.getOrCreate()
    with os.fdopen(3, "w", buffering=1) as answers:
        for line in sys.stdin:
            kind, sql = json.loads(line)
            try:
                answer = {"run": run, "partitions": partitions}[kind](spark, sql)
            except Exception as error:
                answer = {"error": str(error)}
            print(json.dumps(answer), file=answers)
    spark.stop()


main()
