"""Makes a small lake, or queries it with stock clients.

queries.py make FOLDER
queries.py duckdb|pyarrow HOST:PORT ID SECRET
"""

import random
import sys
from pathlib import Path


def make(folder: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    numbers = random.Random(1)

    def write(name: str, columns: int, rows: int) -> None:
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        arrays = [pa.Array.from_buffers(pa.int32(), rows, [None, pa.py_buffer(numbers.randbytes(4 * rows))])
                  for _ in range(columns)]
        table = pa.table(arrays, names=[f"c{i}" for i in range(columns)])
        pq.write_table(table, path, row_group_size=50_000, use_dictionary=False)

    for day in range(1, 7):
        write(f"sales/orders/day={day}/part-0.parquet", 6, 200_000)
    for part in range(20):
        write(f"sales/items/part-{part}.parquet", 2, 10_000)
    write("logs/clicks/part-0.parquet", 4, 250_000)
    write("hr/unread/part-0.parquet", 4, 250_000)
    write("web/dump/part-0.parquet", 12, 250_000)


def duckdb(address: str, key: str, secret: str) -> None:
    import duckdb

    for query in (
        "SELECT day, sum(c0), sum(c3) FROM 's3://lake/sales/orders/*/*.parquet' GROUP BY 1 ORDER BY 1",
        "SELECT sum(c0), sum(c1) FROM 's3://lake/sales/items/*.parquet'",
        "SELECT sum(c1) FROM 's3://lake/logs/clicks/part-0.parquet'",
    ):
        db = duckdb.connect(config={"allow_unsigned_extensions": True, "autoinstall_known_extensions": False})
        db.load_extension(str(next(Path(sys.prefix).glob("duckdb/extensions/*/*/httpfs.duckdb_extension"))))
        db.execute(f"CREATE SECRET (TYPE s3, ENDPOINT '{address}', URL_STYLE 'path', USE_SSL false, "
                   f"KEY_ID '{key}', SECRET '{secret}')")
        print(db.execute(query).fetchall())


def pyarrow(address: str, key: str, secret: str) -> None:
    import pyarrow.parquet as pq
    from pyarrow.fs import S3FileSystem

    s3 = S3FileSystem(endpoint_override=address, scheme="http", access_key=key, secret_key=secret, region="us-east-1")
    for name in ("lake/sales/orders/day=1/part-0.parquet", "lake/web/dump/part-0.parquet"):
        print(pq.ParquetFile(s3.open_input_file(name)).read().slice(12_345, 1).to_pylist())


if __name__ == "__main__":
    {"make": make, "duckdb": duckdb, "pyarrow": pyarrow}[sys.argv[1]](*sys.argv[2:])
