"""Writes a folder of Parquet files of seeded random values, which are the same at every run.

The columns c0, c1 and so on take turns at four kinds: large integers, doubles, small integers and
short strings. A value of each takes about 8, 8, 5 and 14 bytes of the file.

Usage: table.py FOLDER FILES COLUMNS GROUPS_PER_FILE ROWS_PER_GROUP
"""

import random
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def column(source: random.Random, index: int, rows: int) -> pa.Array:
    if index % 4 == 3:
        digits = pa.py_buffer(source.randbytes(6 * rows).hex().encode())
        return pa.Array.from_buffers(pa.binary(12), rows, [None, digits]).cast(pa.binary()).cast(pa.string())
    integers = pa.Array.from_buffers(pa.int64(), rows, [None, pa.py_buffer(source.randbytes(8 * rows))])
    if index % 4 == 1:
        return pc.divide(integers.cast(pa.float64(), safe=False), 3e9)
    return integers if index % 4 == 0 else pc.bit_wise_and(integers, (1 << 20) - 1)


def main(folder: Path, files: int, columns: int, groups: int, rows: int) -> None:
    source = random.Random(1)
    for file in range(files):
        table = pa.table({f"c{i}": column(source, i, groups * rows) for i in range(columns)})
        pq.write_table(table, folder / f"part-{file:03}.parquet", row_group_size=rows, use_dictionary=False)


main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
