"""Writes and reads Delta tables with deltalake. snapshots_test.go has the protocol."""

import datetime
import json
import random
import sys

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

ORIGIN, CACHE = sys.argv[1:]
REGIONS = ["eu", "a b/100%+", None]


def s3(endpoint: str) -> dict[str, str]:
    return {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": "true"}


def load(name: str, endpoint: str = ORIGIN, version: int | None = None) -> DeltaTable:
    return DeltaTable(f"s3://lake/deltalake/{name}", version, storage_options=s3(endpoint))


def append(name: str, batch: int) -> None:
    ids = range(batch * 900, batch * 900 + 900)
    draw = random.Random(batch).randbytes
    rows = {
        "id": list(ids),
        "note": [draw(1000) for _ in ids],
        "other": [draw(1000) for _ in ids],
        "day": [datetime.date(2024, 1, 1 + batch % 2) for _ in ids],
        "region": [REGIONS[i % 3] for i in ids],
    }
    uri = f"s3://lake/deltalake/{name}"
    write_deltalake(uri, pa.table(rows), mode="append", partition_by=["day", "region"], storage_options=s3(ORIGIN))


def listed(name: str, version: int | None = None, test: tuple[str, str, str] | None = None) -> dict[str, object]:
    files = load(name, version=version).file_uris([test] if test else None)
    where = "{} {} '{}'".format(*test) if test else ""
    return {"where": where, "snapshot": "" if version is None else str(version), "files": files}


def build(name: str) -> list[dict[str, object]]:
    for batch in range(3):
        append(name, batch)
    load(name).delete("id < 100")
    load(name).create_checkpoint()
    load(name).update(updates={"id": "id + 100000"}, predicate="id >= 900 and id < 1200")
    load(name).optimize.compact()
    append(name, 3)
    return [
        listed(name),
        listed(name, 1),
        listed(name, 3),
        listed(name, 4),
        listed(name, test=("day", ">", "2024-01-01")),
        listed(name, test=("region", "=", REGIONS[1])),
    ]


def commit(name: str, n: int) -> None:
    if n % 3 == 0:
        load(name).optimize.compact()
        load(name).create_checkpoint()
    elif n % 3 == 1:
        append(name, 10 + n)
    else:
        load(name).delete(f"id < {200 * n}")


def query(name: str, columns: str) -> None:
    assert load(name, CACHE).to_pyarrow_table(columns=None if columns == "*" else [columns]).num_rows > 0


for line in sys.stdin:
    verb, *arguments = json.loads(line)
    print(json.dumps({"build": build, "commit": commit, "query": query}[verb](*arguments)), flush=True)
