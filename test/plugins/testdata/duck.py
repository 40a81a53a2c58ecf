"""Prints the one row of a query that DuckDB runs against an S3 endpoint: duck.py HOST:PORT KEY SECRET QUERY."""

import sys
from pathlib import Path

import duckdb

endpoint, key, secret, query = sys.argv[1:]
offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
db = duckdb.connect(config={"allow_unsigned_extensions": True, **offline})
db.load_extension(str(next(Path(sys.prefix).glob("duckdb/extensions/*/*/httpfs.duckdb_extension"))))
db.execute(
    "CREATE SECRET (TYPE s3, URL_STYLE 'path', USE_SSL false, ENDPOINT ?, KEY_ID ?, SECRET ?)", [endpoint, key, secret]
)
print(*db.sql(query).fetchall()[0])
