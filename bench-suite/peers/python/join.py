"""Times one engine's hash join for src/joins.rs.

Usage: join.py ENGINE [THREADS]

Without THREADS it prints the engine's version. Otherwise standard input brings two Arrow streams,
the build side and the probe side. Each line after them is answered with one join's seconds, its
seconds of processor time, its rows, and the sum of each side's payloads: integers, and the
lengths of strings.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyarrow import Table

Join = Callable[[], Sequence[int]]


def named(table: Table, stem: str) -> list[str]:
    return [name for name in table.column_names if name.startswith(stem)]


def is_integer(table: Table, name: str) -> bool:
    return str(table.schema.field(name).type) == "int64"


def sql(table: Table, first: str, second: str, length: str) -> str:
    """For two sides with the columns of `table`. `length` gives the bytes of a string."""

    def total(side: str) -> str:
        functions = {name: "" if is_integer(table, name) else length for name in named(table, "payload")}
        return " + ".join(f"sum({function}({side}.{name}))" for name, function in functions.items())

    on = " and ".join(f"build.{key} = probe.{key}" for key in named(table, "key"))
    return f"select count(*), {total('build')} b, {total('probe')} p from {first} join {second} on {on}"


def duckdb_join(build: Table, probe: Table, threads: int) -> Join:
    import duckdb

    db = duckdb.connect(config={"threads": threads})
    db.execute("set enable_progress_bar = false")
    # Keeps the build side on the right, and the sums above the join.
    db.execute("set disabled_optimizers = 'join_order,build_side_probe_side,partial_aggregate_pushdown'")
    for name, table in [("build", build), ("probe", probe)]:
        db.from_arrow(table).create(name)
    query = sql(build, "probe", "build", "strlen")
    return lambda: db.execute(query).fetchone()


def polars_join(build: Table, probe: Table, threads: int) -> Join:
    os.environ.update(POLARS_MAX_THREADS=str(threads), POLARS_THP="1")
    import polars

    def total(suffix: str) -> polars.Expr:
        columns = {name: polars.col(name + suffix) for name in named(build, "payload")}
        sums = [
            (column if is_integer(build, name) else column.str.len_bytes()).sum().cast(polars.Int64)
            for name, column in columns.items()
        ]
        return polars.sum_horizontal(sums).alias(f"total{suffix}")

    right, left = (polars.from_arrow(table).rechunk().lazy() for table in (build, probe))
    joined = left.join(right, on=named(build, "key"), build_side="force_right")
    query = joined.select(polars.len(), total("_right"), total(""))
    return lambda: query.collect(engine="streaming").row(0)


def datafusion_join(build: Table, probe: Table, threads: int) -> Join:
    os.environ["TOKIO_WORKER_THREADS"] = str(threads)
    import datafusion

    config = datafusion.SessionConfig({"datafusion.optimizer.join_reordering": "false"})
    session = datafusion.SessionContext(config.with_target_partitions(threads))
    for name, table in [("build", build), ("probe", probe)]:
        batches = table.to_batches()
        count = min(threads, len(batches))
        session.register_record_batches(name, [batches[part::count] for part in range(count)])
    query = sql(build, "build", "probe", "octet_length")

    def join() -> Sequence[int]:
        (batch,) = session.sql(query).collect()
        return [column[0].as_py() for column in batch.columns]

    return join


JOINS = {"duckdb": duckdb_join, "polars": polars_join, "datafusion": datafusion_join}


def ask_for_huge_pages() -> None:
    """For all anonymous memory, as DuckDB's allocator is built without a setting for them."""
    if sys.platform != "linux":
        return
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    for mapping in Path("/proc/self/maps").read_text().splitlines():
        addresses, *fields = mapping.split()
        if len(fields) == 4:  # It has no name.
            start, end = (int(address, 16) for address in addresses.split("-"))
            madvise(start, end - start, mmap.MADV_HUGEPAGE)


def serve(engine: str, threads: int) -> None:
    import pyarrow.ipc

    build, probe = (pyarrow.ipc.open_stream(sys.stdin.buffer).read_all() for _ in range(2))
    join = JOINS[engine](build, probe, threads)
    join()  # Starts the engine's threads, and lets its allocator grow.
    for _ in sys.stdin.buffer:
        ask_for_huge_pages()
        start, used = time.perf_counter(), time.process_time()
        answer = join()
        times = time.perf_counter() - start, time.process_time() - used
        print(*times, *(int(number or 0) for number in answer), flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        print(version(sys.argv[1]))
    else:
        serve(sys.argv[1], int(sys.argv[2]))
