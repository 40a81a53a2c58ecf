"""Prints a hash of the first columns of a table, which it writes first or reads through a node.

scan.py write FILE COLUMNS_READ COLUMNS
scan.py read GLOB COLUMNS_READ HOST:PORT
"""

import sys
from pathlib import Path

import duckdb

GROUP_BYTES = 8_000_000
GROUPS = 6


def write(db: duckdb.DuckDBPyConnection, file: str, columns: int) -> None:
    rows = GROUP_BYTES // (8 * columns)
    values = ", ".join(f"hash(range, {i}) AS c{i}" for i in range(columns))
    db.execute(f"COPY (SELECT {values} FROM range({GROUPS * rows})) TO '{file}' (ROW_GROUP_SIZE {rows})")


def main(step: str, table: str, columns_read: str, last: str) -> None:
    options = {"allow_unsigned_extensions": True, "autoinstall_known_extensions": False}
    db = duckdb.connect(config=options | {"autoload_known_extensions": False})
    if step == "write":
        write(db, table, int(last))
    else:
        db.load_extension(str(next(Path(sys.prefix).glob("duckdb/extensions/*/*/httpfs.duckdb_extension"))))
        endpoint = f"ENDPOINT '{last}', URL_STYLE 'path', USE_SSL false"
        db.execute(f"CREATE SECRET (TYPE s3, KEY_ID 'a', SECRET 'b', {endpoint})")
    hashes = ", ".join(f"bit_xor(hash(c{i}))" for i in range(int(columns_read)))
    print(db.execute(f"SELECT count(*), {hashes} FROM read_parquet(?)", [table]).fetchall())


if __name__ == "__main__":
    main(*sys.argv[1:])
