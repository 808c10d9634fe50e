"""Jobs whose sinks are Iceberg and Delta Lake. Types have Iceberg's names in both."""

import base64
import itertools
import json
import random
import re
from pathlib import Path

import pytest
from job import Job, events

from tests.harness import unique
from tests.harness.http_proxy import HttpProxy
from tests.harness.lakehouse import AWS, DeltaTable, IcebergTable, library

EVENTS = {"id": "string", "n": "int", "pad": "string"}

# For tests of what the two sinks share. Delta in a folder is the quicker one.
slow_on_iceberg = pytest.mark.parametrize(
    "lake_job", [pytest.param("iceberg", marks=pytest.mark.slow), "delta"], indirect=True
)


def struct(**fields):
    return "struct", fields


def list_of(item):
    return "list", item


def map_of(key, value):
    return "map", key, value


def required(type):
    return "required", type


def unwrap(type):
    """Returns the type, and whether it is required."""
    return (type[1], True) if type[0] == "required" else (type, False)


def iceberg_type(type, ids):
    match type:
        case "struct", fields:
            parts = [(next(ids), name, *unwrap(own)) for name, own in fields.items()]
            fields = [
                {"id": id, "name": name, "type": iceberg_type(own, ids), "required": is_required}
                for id, name, own, is_required in parts
            ]
            return {"type": "struct", "fields": fields}
        case "list", item:
            item, is_required = unwrap(item)
            return {
                "type": "list",
                "element-id": next(ids),
                "element": iceberg_type(item, ids),
                "element-required": is_required,
            }
        case "map", key, value:
            value, is_required = unwrap(value)
            return {
                "type": "map",
                "key-id": next(ids),
                "key": iceberg_type(key, ids),
                "value-id": next(ids),
                "value": iceberg_type(value, ids),
                "value-required": is_required,
            }
    return type


def delta_type(type):
    match type:
        case "struct", fields:
            parts = [(name, *unwrap(own)) for name, own in fields.items()]
            fields = [
                {"name": name, "type": delta_type(own), "nullable": not is_required, "metadata": {}}
                for name, own, is_required in parts
            ]
            return {"type": "struct", "fields": fields}
        case "list", item:
            item, is_required = unwrap(item)
            return {
                "type": "array",
                "elementType": delta_type(item),
                "containsNull": not is_required,
            }
        case "map", key, value:
            value, is_required = unwrap(value)
            return {
                "type": "map",
                "keyType": delta_type(key),
                "valueType": delta_type(value),
                "valueContainsNull": not is_required,
            }
    return {"int": "integer", "timestamptz": "timestamp", "timestamp": "timestamp_ntz"}.get(
        type, type
    )


def bulky_events(ids):
    """Each takes 3 KB in a file, however that is compressed."""
    return [{"id": str(id), "pad": base64.b64encode(random.randbytes(3000)).decode()} for id in ids]


def change(op, id, lsn, **row):
    """The key and the value of a Debezium event."""
    source = {"connector": "postgresql", "table": "t", "lsn": lsn}
    event = {"op": op, "before": None, "after": None, "source": source}
    return {"id": id}, event | {"before" if op == "d" else "after": {"id": id} | row}


def rollback_mark(message):
    assert "was rolled back" in message
    return re.search(r'set sink\.accept_rollback to "([^"]+)"', message)[1]


class LakeJob(Job):
    """By default it appends to a table of EVENTS, which would show any duplicate."""

    def __init__(self, kafka, folder, lake, partitions=3):
        super().__init__(kafka, folder, partitions)
        self.lake, self.folder, self.proxies = lake, folder, {}
        self.connector["batch"] = {"linger": "200ms"}
        self.worker_keys["aws"] = dict(AWS)
        self.use_missing_table()
        self.create(EVENTS)

    def use_missing_table(self, **sink):
        self.table = self.new_table()
        self.sink.update(self.table.sink() | sink)

    def use_table(self, definition, partition_by=(), properties=None, **sink):
        self.use_missing_table(**sink)
        self.create(definition, partition_by, properties)

    def use_numbered_rows(self, columns, partition_by=(), **sink):
        """With no dedup. The column `place` has each record's offset."""
        self.use_table(
            {"place": "long"} | columns, partition_by, columns={"place": "offset"}, **sink
        )
        del self.connector["dedup"]

    def proxy_for(self, settings, key):
        if key not in self.proxies:
            self.proxies[key] = HttpProxy(settings[key])
            settings[key] = self.proxies[key].url
        return self.proxies[key]

    def s3_proxy(self):
        return self.proxy_for(self.sink["s3"], "endpoint")

    def leave_in_doubt(self, *, landed):
        """Kills a worker whose first commit of rows has no answer yet, and returns that request."""
        held = self.commit_proxy().hold_next_write()
        worker = self.start()
        request = held.request()
        worker.kill()
        if landed:
            assert request.forward().status == 200
        return request

    def freeze_in_mid_commit(self):
        """Returns a frozen worker, and its commit that has yet to reach the server."""
        held = self.commit_proxy().hold_next_write()
        self.set_commit_timeout("5m")
        worker = self.start()
        held.request()
        worker.freeze()
        return worker, held

    def commit_each(self, ids):
        """Has a running worker make a table commit for each."""
        for id in ids:
            before = self.rows()
            self.send(*events([id]))
            self.await_rows(before + 1)

    def check_refusal(self):
        result = self.command("check", status=1)
        return result.stdout + result.stderr

    def ids(self):
        return sorted(self.table.arrow("id")["id"].to_pylist()) if self.rows() else []

    def sorted_rows(self, by="id"):
        return sorted(self.table.rows(), key=lambda row: row[by])

    def as_arrow(self, rows):
        return library("pyarrow").Table.from_pylist(rows, self.table.arrow().schema)

    def file_system(self):
        return self.lake.files if self.lake else library("pyarrow.fs").LocalFileSystem()

    def list_files(self, folder):
        selector = library("pyarrow.fs").FileSelector(
            folder.removeprefix("s3://"), recursive=True, allow_not_found=True
        )
        found = self.file_system().get_file_info(selector)
        return {("s3://" if self.lake else "") + file.path for file in found if file.is_file}

    def read_file(self, path):
        with self.file_system().open_input_stream(path.removeprefix("s3://")) as file:
            return file.read()

    def write_file(self, path, data):
        with self.file_system().open_output_stream(path.removeprefix("s3://")) as file:
            file.write(data)

    def delete_file(self, path):
        self.file_system().delete_file(path.removeprefix("s3://"))

    def parquet(self, path):
        buffer = library("pyarrow").BufferReader(self.read_file(path))
        return library("pyarrow.parquet").ParquetFile(buffer)

    def uploaded(self):
        """The data files that workers have written, committed or not."""
        paths = self.list_files(self.location())
        return {path for path in paths if re.search(r"/oncesink-[^/]*\.parquet$", path)}

    def ledger_files(self):
        return {Path(path).name for path in self.list_files(self.ledger_folder())}

    def close(self):
        super().close()
        for proxy in self.proxies.values():
            proxy.__exit__()


class IcebergJob(LakeJob):
    CONFLICT = 409

    def new_table(self):
        return IcebergTable(self.lake)

    def create(self, columns, partition_by=(), properties=None):
        """A partition is a column, or a transform and a column."""
        fields = iceberg_type(struct(**columns), itertools.count(1))
        schema = library("pyiceberg.schema").Schema.model_validate(fields)
        partitioning = library("pyiceberg.partitioning")
        parts = []
        for id, part in enumerate(partition_by, 1000):
            transform, column = ("identity", part) if isinstance(part, str) else part
            name = column if transform == "identity" else f"{column}_{transform.split('[')[0]}"
            transform = library("pyiceberg.transforms").parse_transform(transform)
            source = schema.find_field(column).field_id
            parts.append(partitioning.PartitionField(source, id, transform, name))
        spec = partitioning.PartitionSpec(*parts)
        self.table.create(schema, partition_spec=spec, properties=properties or {})

    def drop(self):
        self.lake.catalog.drop_table(self.table.name)

    def commit_proxy(self):
        return self.proxy_for(self.sink["catalog"], "url")

    def set_commit_timeout(self, timeout):
        self.sink["catalog"]["timeout"] = timeout

    def location(self):
        return self.table.load().location()

    def ledger_folder(self):
        table = self.table.load()
        parent = table.location().rsplit("/", 1)[0]
        return f"{parent}/_oncesink/{table.metadata.table_uuid}/oncesink.{self.name}"

    def rows(self):
        tasks = self.table.load().scan().plan_files() if self.table.exists() else []
        return sum(task.file.record_count for task in tasks)

    def types(self):
        fields = self.table.load().schema().fields
        return {field.name: str(field.field_type).replace(", ", ",") for field in fields}

    def data_commits(self):
        summaries = [snapshot.summary for snapshot in self.table.load().snapshots()]
        return sum(int(summary.get("added-data-files") or 0) > 0 for summary in summaries)

    def scan(self, column, operator, value):
        expressions = library("pyiceberg.expressions")
        if value is None:
            return self.table.load().scan(expressions.IsNull(column))
        name = {"=": "EqualTo", "<": "LessThan", ">": "GreaterThan"}[operator]
        return self.table.load().scan(getattr(expressions, name)(column, value))

    def places_where(self, column, operator, value):
        """The reader skips files by their partitions and their bounds."""
        return sorted(
            self.scan(column, operator, value).select("place").to_arrow()["place"].to_pylist()
        )

    def append(self, *rows):
        self.table.load().append(self.as_arrow(list(rows)))

    def delete_where(self, condition):
        self.table.load().delete(condition)

    def add_column(self, name):
        with self.table.load().update_schema() as update:
            update.add_column(name, library("pyiceberg.types").StringType())

    def version(self):
        return self.table.load().current_snapshot().snapshot_id

    def restore(self, version):
        self.table.load().manage_snapshots().set_current_snapshot(version).commit()

    def compact_and_forget(self):
        """Leaves no snapshot and no data file of ours."""
        old_files = self.table.data_files()
        self.table.load().overwrite(self.table.arrow())
        table = self.table.load()
        old = [s.snapshot_id for s in table.snapshots() if s != table.current_snapshot()]
        table.maintenance.expire_snapshots().by_ids(old).commit()
        assert len(self.table.load().snapshots()) == 1
        for path in old_files:
            self.delete_file(path)


class DeltaJob(LakeJob):
    """With no lakehouse, its table is in a folder."""

    CONFLICT = 412

    def new_table(self):
        return DeltaTable(self.lake or self.folder / unique("table"))

    def create(self, columns, partition_by=(), properties=None):
        schema = library("deltalake").Schema.from_json(json.dumps(delta_type(struct(**columns))))
        table = self.table.create(schema, partition_by=list(partition_by), configuration=properties)
        # Spark wants this feature beside a required field, and delta-rs leaves it out of its list.
        if table.protocol().writer_features and '"nullable":false' in schema.to_json():
            table.alter.add_feature(library("deltalake").TableFeatures.Invariants)

    def drop(self):
        for path in self.list_files(self.location()):
            self.delete_file(path)

    def commit_proxy(self):
        return self.s3_proxy()

    def set_commit_timeout(self, timeout):
        self.sink["s3"]["timeout"] = timeout

    def location(self):
        return self.table.path

    def ledger_folder(self):
        return f"{self.location()}/_oncesink/oncesink.{self.name}"

    def adds(self):
        return library("pyarrow").table(self.table.load().get_add_actions(flatten=True)).to_pylist()

    def rows(self):
        return sum(add["num_records"] for add in self.adds()) if self.table.data_files() else 0

    def types(self):
        names = {"integer": "int", "timestamp": "timestamptz", "timestamp_ntz": "timestamp"}
        fields = json.loads(self.table.load().schema().to_json())["fields"]
        return {field["name"]: names.get(str(field["type"]), field["type"]) for field in fields}

    def log_file(self, version, suffix="json"):
        return f"{self.location()}/_delta_log/{version:020}.{suffix}"

    def log_names(self):
        return sorted(Path(path).name for path in self.list_files(f"{self.location()}/_delta_log"))

    def actions(self, version):
        return [json.loads(line) for line in self.read_file(self.log_file(version)).splitlines()]

    def commit_by_hand(self, *actions):
        version = max(int(name[:20]) for name in self.log_names() if name[:20].isdigit()) + 1
        draft = f"{self.location()}/_draft"
        self.write_file(draft, "".join(json.dumps(action) + "\n" for action in actions).encode())
        # A running worker must not see half of it.
        self.file_system().move(*(p.removeprefix("s3://") for p in (draft, self.log_file(version))))

    def data_commits(self):
        commits = map(self.actions, range(self.version() + 1))
        return sum(any("add" in action for action in commit) for commit in commits)

    def places_where(self, column, operator, value):
        """The reader skips files by their partitions and their bounds."""
        dataset = self.table.load().to_pyarrow_dataset()
        field = library("pyarrow.compute").field(column)
        scalar = library("pyarrow").scalar(value, dataset.schema.field(column).type)
        conditions = {"=": field == scalar, "<": field < scalar, ">": field > scalar}
        condition = field.is_null() if value is None else conditions[operator]
        return sorted(dataset.to_table(["place"], filter=condition)["place"].to_pylist())

    def append(self, *rows):
        library("deltalake").write_deltalake(
            self.table.load(), self.as_arrow(list(rows)), mode="append"
        )

    def delete_where(self, condition):
        self.table.load().delete(condition)

    def add_column(self, name):
        self.table.load().alter.add_columns([library("deltalake").Field(name, "string")])

    def version(self):
        return self.table.load().version()

    def restore(self, version):
        self.table.load().restore(version)

    def clean_log(self, checkpoint):
        """As a cleanup does once the log's retention has passed."""
        assert any(name.startswith(f"{checkpoint:020}.checkpoint.") for name in self.log_names())
        for name in self.log_names():
            if name[:20].isdigit() and int(name[:20]) < checkpoint:
                self.delete_file(f"{self.location()}/_delta_log/{name}")

    def compact_and_forget(self):
        """Leaves no commit and no data file of ours."""
        self.table.load().optimize.compact()
        self.table.load().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
        self.table.load().create_checkpoint()
        self.clean_log(self.version())
