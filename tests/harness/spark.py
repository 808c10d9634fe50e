"""A Spark session that runs SQL. Its first statement takes long, so tests should share one."""

import json
import select
import subprocess
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

from tests.harness import ROOT

SCRIPT = ROOT / "tools/dev/spark.sh"

# With these, the table in a folder is called delta.`/the/folder`.
DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}


def iceberg(catalog_url: str, s3_endpoint: str, key_id: str, secret: str) -> dict[str, str]:
    """The settings with which a REST catalog's tables are called lake.NAMESPACE.TABLE."""
    catalog = {
        "type": "rest",
        "uri": catalog_url,
        # A cached table would hide what a worker has committed since.
        "cache-enabled": "false",
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "client.region": "us-east-1",
        "s3.endpoint": s3_endpoint,
        "s3.path-style-access": "true",
        "s3.access-key-id": key_id,
        "s3.secret-access-key": secret,
    }
    return {
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    } | {f"spark.sql.catalog.lake.{key}": value for key, value in catalog.items()}


class SparkError(Exception):
    """Spark refused a statement, or failed at it. The session lives on."""


class Spark:
    """Keeps its files and its log in a folder. Later settings win, but extensions add up."""

    def __init__(self, folder: Path, *settings: Mapping[str, str]) -> None:
        merged = {key: value for each in settings for key, value in each.items()}
        extensions = "spark.sql.extensions"
        merged[extensions] = ",".join(each[extensions] for each in settings if extensions in each)
        # The download must not count against the first statement's time.
        subprocess.run([SCRIPT, "fetch"], check=True, stdout=subprocess.DEVNULL)
        folder.mkdir(parents=True, exist_ok=True)
        self.log_path = folder / "spark.log"
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [SCRIPT, "sql", folder, *(f"{key}={value}" for key, value in merged.items())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )

    def sql(self, statement: str, timeout: float = 600) -> list[dict[str, Any]]:
        """Returns rows as Spark's to_json writes them. Numbers with a point become Decimals."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps(statement).encode() + b"\n")
        self.process.stdin.flush()
        if not select.select([self.process.stdout], [], [], timeout)[0]:
            # The late answer would be taken for that of the next statement.
            self.process.kill()
            raise TimeoutError(f"waited {timeout} s for {statement}; see {self.log_path}")
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"Spark has ended:\n{self.log_path.read_text()[-4000:]}")
        answer = json.loads(line, parse_float=Decimal)
        if "error" in answer:
            raise SparkError(answer["error"])
        rows: list[dict[str, Any]] = answer["rows"]
        return rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()
