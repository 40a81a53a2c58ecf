"""Drives a Python client with the settings in a file, and prints what it saw.

clients.py make FOLDER                     writes the test lake to a local folder
clients.py CLIENT_read SETTINGS BUCKET     prints the same lines for the same lake
clients.py CLIENT_write SETTINGS BUCKET    writes under scratch/, and asserts that it reads back
clients.py boto3_copy SETTINGS FROM TO     copies a folder within a bucket
clients.py boto3_by_proxy PROXY ENDPOINT ID SECRET    writes and reads in both styles of address
"""

import hashlib
import io
import random
import runpy
import ssl
import sys
import urllib.request
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb

# Over the size from which the clients switch to multipart uploads and ranged downloads.
LARGE = random.Random(1).randbytes(11 << 20)


def make(folder: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    numbers = random.Random(2)
    sales = Path(folder, "sales")
    for day in ("2024-01-01", "2024-01-02"):
        partition = sales / "orders" / f"day={day}"
        partition.mkdir(parents=True)
        for name in ("part-0", "part 1+é"):
            table = pa.table({"id": range(100_000), "amount": [numbers.getrandbits(40) for _ in range(100_000)]})
            pq.write_table(table, partition / f"{name}.parquet", row_group_size=20_000)
    for name, content in {"large": LARGE, "empty": b"", "100% a&b=日本語": b"awkward"}.items():
        (sales / name).write_bytes(content)


def duckdb_connect(settings: str) -> "duckdb.DuckDBPyConnection":
    import duckdb

    options = {"allow_unsigned_extensions": True, "autoinstall_known_extensions": False}
    db = duckdb.connect(config=options | {"autoload_known_extensions": False})
    db.load_extension(str(next(Path(sys.prefix).glob("duckdb/extensions/*/*/httpfs.duckdb_extension"))))
    db.execute(Path(settings).read_text())
    return db


def duckdb_read(settings: str, bucket: str) -> None:
    db, orders = duckdb_connect(settings), f"s3://{bucket}/sales/orders"
    print(db.execute("SELECT sum(amount) FROM read_parquet(?)", [f"{orders}/day=2024-01-01/part-0.parquet"]).fetchall())
    # Every column, since DuckDB sometimes reads through one that it doesn't need, which would then miss.
    by_day = "SELECT day, sum(id), sum(amount) FROM read_parquet(?, hive_partitioning = true) GROUP BY 1 ORDER BY 1"
    print(db.execute(by_day, [f"{orders}/*/*.parquet"]).fetchall())


def duckdb_write(settings: str, bucket: str) -> None:
    db, url = duckdb_connect(settings), f"s3://{bucket}/scratch/duckdb.parquet"
    for rows in (10, 1_000_000):
        db.execute(f"COPY (SELECT hash(range) AS h FROM range({rows})) TO '{url}'")
        assert db.execute("SELECT count(DISTINCT h) FROM read_parquet(?)", [url]).fetchone() == (rows,)


def pyarrow_read(settings: str, bucket: str) -> None:
    import pyarrow.dataset as ds
    from pyarrow.fs import FileSelector

    s3 = runpy.run_path(settings)["s3"]
    table = ds.dataset(f"{bucket}/sales/orders", filesystem=s3, partitioning="hive").to_table()
    print(table.group_by("day").aggregate([("amount", "sum")]).sort_by("day").to_pylist())
    listed = s3.get_file_info(FileSelector(f"{bucket}/sales", recursive=True))
    named = s3.get_file_info([f"{bucket}/sales/{name}" for name in ("orders", "empty", "missing")])
    for info in sorted(listed, key=lambda info: info.path) + named:
        print(info.path.removeprefix(bucket), info.type.name, info.size)


def pyarrow_write(settings: str, bucket: str) -> None:
    from pyarrow.fs import FileType

    s3, folder = runpy.run_path(settings)["s3"], f"{bucket}/scratch/pyarrow"
    s3.create_dir(folder)
    assert s3.get_file_info(folder).type == FileType.Directory
    for content in (b"small", LARGE):
        with s3.open_output_stream(f"{folder}/a") as out:
            out.write(content)
        s3.move(f"{folder}/a", f"{folder}/b")
        assert s3.open_input_file(f"{folder}/b").read() == content
    s3.delete_dir(folder)
    assert s3.get_file_info(f"{folder}/b").type == FileType.NotFound


def boto3_read(settings: str, bucket: str) -> None:
    s3 = runpy.run_path(settings)["s3"]
    s3.head_bucket(Bucket=bucket)
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix="sales/", MaxKeys=3):
        for listed in page["Contents"]:
            assert s3.head_object(Bucket=bucket, Key=listed["Key"])["ETag"] == listed["ETag"]
            content = io.BytesIO()
            s3.download_fileobj(bucket, listed["Key"], content)
            print(listed["Key"], listed["Size"], hashlib.sha256(content.getvalue()).hexdigest())
    url = s3.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "sales/100% a&b=日本語"})
    print(urllib.request.urlopen(url, context=ssl.create_default_context()).read())


def boto3_write(settings: str, bucket: str) -> None:
    from botocore.exceptions import ClientError

    s3 = runpy.run_path(settings)["s3"]
    first, second = "scratch/boto3 a+b", "scratch/boto3 copy"
    for content in (b"", b"small", LARGE):
        s3.upload_fileobj(io.BytesIO(content), bucket, first, ExtraArgs={"ChecksumAlgorithm": "CRC32"})
        s3.copy({"Bucket": bucket, "Key": first}, bucket, second)
        for key in (first, second):
            assert s3.get_object(Bucket=bucket, Key=key)["Body"].read() == content
    try:
        s3.put_object(Bucket=bucket, Key=first, Body=b"late", IfNoneMatch="*")
        raise AssertionError("a conditional write replaced an object")
    except ClientError as refusal:
        assert refusal.response["Error"]["Code"] == "PreconditionFailed", refusal
    result = s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": first}, {"Key": second}]})
    assert sorted(deleted["Key"] for deleted in result["Deleted"]) == [first, second], result
    assert s3.list_objects_v2(Bucket=bucket, Prefix="scratch/boto3")["KeyCount"] == 0


def boto3_copy(settings: str, source: str, target: str) -> None:
    s3 = runpy.run_path(settings)["s3"]
    bucket, folder = source.split("/", 1)
    for listed in s3.list_objects_v2(Bucket=bucket, Prefix=f"{folder}/")["Contents"]:
        key = listed["Key"].replace(folder, target.split("/", 1)[1])
        s3.copy({"Bucket": bucket, "Key": listed["Key"]}, bucket, key)


def boto3_by_proxy(proxy: str, endpoint: str, key_id: str, secret: str) -> None:
    import boto3
    from botocore.config import Config

    for style in ("virtual", "path"):
        config = Config(proxies={"http": proxy}, s3={"addressing_style": style})
        s3 = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=endpoint,
            aws_access_key_id=key_id,
            aws_secret_access_key=secret,
            config=config,
        )
        s3.upload_fileobj(io.BytesIO(LARGE), "lake", f"{style}/a b")
        assert s3.get_object(Bucket="lake", Key=f"{style}/a b")["Body"].read() == LARGE
        assert s3.list_objects_v2(Bucket="lake", Prefix=style)["Contents"][0]["Key"] == f"{style}/a b"
        assert "Errors" not in s3.delete_objects(Bucket="lake", Delete={"Objects": [{"Key": f"{style}/a b"}]})


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
