"""Iceberg and Delta Lake tables, as pyiceberg and delta-rs see them, and the servers under them."""

import functools
import importlib
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

from tests.harness import ROOT, unique
from tests.harness.servers import Server

# As in tools/dev/minio.sh.
BUCKET, REGION, ACCESS_KEY, SECRET_KEY = "lake", "us-east-1", "test", "testtest"
# A connector's "aws".
AWS = {"region": REGION, "access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY}

type Row = dict[str, Any]


@functools.cache
def readers_folder() -> str:
    script = ROOT / "tools/dev/lake-readers.sh"
    return subprocess.run([script], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def library(name: str) -> Any:
    """Imports a module of pyiceberg, deltalake or pyarrow. The first call installs them."""
    # The folder comes last, so that the other tests keep the environment's versions.
    if readers_folder() not in sys.path:
        sys.path.append(readers_folder())
    return importlib.import_module(name)


class Lakehouse:
    """An S3 server, and an Iceberg catalog whose tables are on it."""

    def __init__(self, s3_url: str, catalog_url: str) -> None:
        self.s3_url, self.catalog_url = s3_url, catalog_url

    @staticmethod
    def shared() -> "Lakehouse":
        """The servers of ./dev up iceberg."""
        return Lakehouse(os.environ["S3_URL"], os.environ["ICEBERG_URL"])

    @functools.cached_property
    def catalog(self) -> Any:
        settings = {
            "s3.endpoint": self.s3_url,
            "s3.region": REGION,
            "s3.access-key-id": ACCESS_KEY,
            "s3.secret-access-key": SECRET_KEY,
        }
        rest = library("pyiceberg.catalog.rest")
        return rest.RestCatalog("dev", uri=self.catalog_url, **settings)

    @functools.cached_property
    def files(self) -> Any:
        """A file system of pyarrow's, whose paths start with the bucket."""
        return library("pyarrow.fs").S3FileSystem(
            endpoint_override=self.s3_url,
            region=REGION,
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
        )

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each object under s3://…, by its URL."""
        selector = library("pyarrow.fs").FileSelector(
            folder.removeprefix("s3://"), recursive=True, allow_not_found=True
        )
        return {f"s3://{f.path}": f.size for f in self.files.get_file_info(selector) if f.is_file}


class OwnLakehouse(Lakehouse):
    """Servers of one's own. They keep their ports and their data when they are started again."""

    def __init__(self) -> None:
        self.s3_server, self.catalog_server = Server("minio"), Server("iceberg")
        try:
            super().__init__(self.s3_server.start(), self.start_catalog())
        except BaseException:
            self.__exit__()
            raise

    def start_catalog(self) -> str:
        return self.catalog_server.start(self.s3_server.address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.catalog_server.__exit__()
        self.s3_server.__exit__()


class IcebergTable:
    """A name in a new namespace. Neither exists until a worker or `create` makes it."""

    def __init__(self, lake: Lakehouse) -> None:
        self.lake, self.namespace = lake, unique("test")
        self.name = f"{self.namespace}.events"

    def sink(self) -> dict[str, Any]:
        return {
            "type": "iceberg",
            "catalog": {"url": self.lake.catalog_url},
            "table": self.name,
            "s3": {"endpoint": self.lake.s3_url, "path_style": True},
        }

    def create(self, schema: Any, **options: Any) -> Any:
        """The schema is pyarrow's or pyiceberg's."""
        self.lake.catalog.create_namespace_if_not_exists(self.namespace)
        return self.lake.catalog.create_table(self.name, schema, **options)

    def exists(self) -> bool:
        return bool(self.lake.catalog.table_exists(self.name))

    def load(self) -> Any:
        return self.lake.catalog.load_table(self.name)

    def arrow(self, *columns: str) -> Any:
        return self.load().scan(selected_fields=columns or ("*",)).to_arrow()

    def rows(self) -> list[Row]:
        """pyiceberg refuses a table that has equality deletes."""
        return list(self.arrow().to_pylist()) if self.data_files() else []

    def data_files(self) -> list[str]:
        """A file that the table lists twice is here twice."""
        tasks = self.load().scan().plan_files() if self.exists() else []
        return [task.file.file_path for task in tasks]


class DeltaTable:
    """A place for a table: the folder given, or a new one on the lakehouse's S3."""

    def __init__(self, place: Path | Lakehouse) -> None:
        self.lake = place if isinstance(place, Lakehouse) else None
        self.path = f"s3://{BUCKET}/delta/{unique('test')}" if self.lake else str(place)

    def sink(self) -> dict[str, Any]:
        s3 = {"s3": {"endpoint": self.lake.s3_url, "path_style": True}} if self.lake else {}
        return {"type": "delta", "path": self.path} | s3

    @property
    def storage_options(self) -> dict[str, str] | None:
        if not self.lake:
            return None
        return {
            "AWS_ENDPOINT_URL": self.lake.s3_url,
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        }

    def create(self, schema: Any, **options: Any) -> Any:
        """The schema is pyarrow's or delta-rs's."""
        return library("deltalake").DeltaTable.create(
            self.path, schema, storage_options=self.storage_options, **options
        )

    def exists(self) -> bool:
        tables = library("deltalake").DeltaTable
        return bool(tables.is_deltatable(self.path, self.storage_options))

    def load(self) -> Any:
        return library("deltalake").DeltaTable(self.path, storage_options=self.storage_options)

    def query(self, sql: str) -> Any:
        """The table is named t. Unlike delta-rs's pyarrow engine, this reads deletion vectors."""
        result = library("deltalake").QueryBuilder().register("t", self.load()).execute(sql)
        return library("pyarrow").table(result.read_all())

    def arrow(self, *columns: str) -> Any:
        names = ", ".join(f'"{name}"' for name in columns)
        return self.query(f"SELECT {names or '*'} FROM t")

    def rows(self) -> list[Row]:
        return list(self.arrow().to_pylist()) if self.data_files() else []

    def data_files(self) -> list[str]:
        return list(self.load().file_uris()) if self.exists() else []
