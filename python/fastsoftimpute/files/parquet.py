"""Parquet files, through Arrow."""

import json
from typing import IO

import pyarrow as pa

from .options import ReadOptions
from .sheet import FileError, Sheet, require_size


def read_parquet(data: bytes, options: ReadOptions) -> Sheet:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        require_size(file.metadata.num_rows, file.metadata.num_columns, "split the file")
        cells = file.read(use_threads=options.n_threads != 1)
        index_columns(cells)  # fails if pandas' notes are damaged
    except (pa.ArrowException, OSError, ValueError) as error:
        raise FileError(f"cannot read this Parquet file: {error}") from None
    for j, field in enumerate(cells.schema):
        if field.type in (pa.string_view(), pa.large_string()):  # one type of text serves all
            cells = cells.set_column(j, field.name, cells.column(j).cast(pa.string()))
    return Sheet(cells=cells, notes=["Parquet"], is_data_only=True)


def index_columns(cells: pa.Table) -> list[str]:
    """Return the names of the columns that were the index of a pandas DataFrame."""
    names = (cells.schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in names if isinstance(name, str)]


def write_parquet(cells: pa.Table, file: IO[bytes]) -> None:
    import pyarrow.parquet

    about = cells.schema.pandas_metadata
    if about:  # pandas would try to read a filled Int64 column as integers again
        types = dict(zip(cells.column_names, cells.schema.types, strict=True))
        for column in about["columns"]:
            if types.get(column.get("field_name")) == pa.float64():
                column["pandas_type"] = "float64"
                if column["numpy_type"] != "Float64":
                    column["numpy_type"] = "float64"
        cells = cells.replace_schema_metadata(
            {**cells.schema.metadata, b"pandas": json.dumps(about)}
        )
    pyarrow.parquet.write_table(cells, file)
