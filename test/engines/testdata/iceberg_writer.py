"""Writes and reads Iceberg tables with pyiceberg. snapshots_test.go has the protocol."""

import json
import os
import random
import sys
import tempfile

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable, Table

ORIGIN, CACHE = sys.argv[1:]
SCHEMA = pa.schema([("id", pa.int64()), ("note", pa.binary()), ("other", pa.binary()), ("region", pa.string())])
REGIONS = ["eu", "a b/100%+", None]


def s3(endpoint: str) -> dict[str, str]:
    return {
        "s3.endpoint": endpoint,
        "s3.region": os.environ["AWS_REGION"],
        "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
    }


catalog = SqlCatalog("test", uri=f"sqlite:///{tempfile.mkdtemp()}/catalog.db", warehouse="s3://lake", **s3(ORIGIN))
catalog.create_namespace("pyiceberg")


def rows(table: Table, batch: int) -> pa.Table:
    ids = range(batch * 900, batch * 900 + 900)
    draw = random.Random(batch).randbytes
    columns = [list(ids), [draw(1000) for _ in ids], [draw(1000) for _ in ids], [REGIONS[i % 3] for i in ids]]
    return pa.table(columns, names=table.schema().column_names)


def listed(table: Table, where: str = "", snapshot: int | None = None, name: str = "") -> dict[str, object]:
    tasks = table.scan(row_filter=where or "true", snapshot_id=snapshot).plan_files()
    return {"where": where, "snapshot": name or str(snapshot or ""), "files": [task.file.file_path for task in tasks]}


def build(name: str) -> list[dict[str, object]]:
    properties = {"format-version": name[-1]}
    table = catalog.create_table(f"pyiceberg.{name}", SCHEMA, f"s3://lake/pyiceberg/{name}", properties=properties)
    table.append(rows(table, 0))
    with table.update_spec() as spec:
        spec.add_identity("region")
    table.append(rows(table, 1))
    early = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(early, "early").commit()
    table.append(rows(table, 2))
    table.delete("id < 100")
    table.overwrite(rows(table, 1).slice(0, 300), overwrite_filter="id >= 900 and id < 1200")
    table.overwrite(table.scan("region = 'eu'").to_arrow(), overwrite_filter="region = 'eu'")  # its compaction
    for old, new in [("note", "spare"), ("other", "note"), ("spare", "other")]:
        with table.update_schema() as schema:
            schema.rename_column(old, new)
    table.append(rows(table, 3))
    return [
        listed(table),
        listed(table, snapshot=early),
        listed(table, snapshot=early, name="early"),
        listed(table, "region = 'eu'"),
        listed(table, "region is null"),
    ]


def commit(name: str, n: int) -> None:
    table = catalog.load_table(f"pyiceberg.{name}")
    if n % 3 == 0:
        table.overwrite(table.scan().to_arrow())
    elif n % 3 == 1:
        table.append(rows(table, 10 + n))
    else:
        table.delete(f"id < {200 * n}")


def query(name: str, columns: str) -> None:
    table = StaticTable.from_metadata(catalog.load_table(f"pyiceberg.{name}").metadata_location, s3(CACHE))
    assert table.scan(selected_fields=(columns,)).to_arrow().num_rows > 0


for line in sys.stdin:
    verb, *arguments = json.loads(line)
    print(json.dumps({"build": build, "commit": commit, "query": query}[verb](*arguments)), flush=True)
