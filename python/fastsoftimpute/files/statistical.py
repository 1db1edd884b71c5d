"""Files that declare their columns: Stata, SPSS and SAS through pyreadstat, and ARFF."""

import io
import re
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from .delimited import read_delimited
from .layout import Layout
from .options import ReadOptions
from .sheet import FileError, Sheet, line_at, require_size

# The end of the name of pyreadstat's function, and how such a file starts.
SIGNATURES = {
    "dta": rb"<stata_dta>|[h-s][\x01\x02]\x01",
    "sav": rb"\$FL[23]@",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}
ARFF = re.compile(rb"(?i)(?:\s|%[^\r\n]*[\r\n])*@relation\s")
_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))[ \t]*(\{?)""")


def read_statistical(data: bytes, kind: str, options: ReadOptions, wide: bool) -> Sheet:
    """Declared missing codes are gaps. In a table, codes that all have labels become categories."""
    try:
        import pyreadstat
    except ImportError:
        raise FileError("Stata, SPSS and SAS files need `pip install pyreadstat`") from None

    function = getattr(pyreadstat, f"read_{kind}")
    read = partial(function, encoding=options.encoding, output_format="dict")
    try:
        about = read(io.BytesIO(data), metadataonly=True)[1]
        require_size(about.number_rows or 0, about.number_columns, "split the file")
        cells = pa.table(read(io.BytesIO(data))[0])
    except Exception as error:  # pyreadstat's own, and whatever a damaged date or name raises
        raise FileError(f"cannot read this {kind} file: {error}") from None
    for name, labels in about.variable_value_labels.items() if wide else ():
        codes = sorted(cells[name].drop_null().unique().to_pylist())
        if len({labels[code] for code in codes if code in labels}) == len(codes) > 0:
            positions = pc.index_in(cells[name].combine_chunks(), pa.array(codes))
            column = pa.DictionaryArray.from_arrays(positions, [labels[code] for code in codes])
            cells = cells.set_column(cells.column_names.index(name), name, column)
    return Sheet(cells=cells, notes=[f"{kind} file"], is_data_only=True)


def read_arff(data: bytes, options: ReadOptions) -> Sheet:
    """A nominal attribute is a category, even if its levels are numbers."""
    data = re.sub(rb"(?<=[\r\n])[ \t]*%[^\r\n]*", b"", data)
    head, *body = re.split(rb"(?i)[\r\n][ \t]*@data\b", data, maxsplit=1)
    attributes = _ATTRIBUTE.findall(head.decode().replace("\r", "\n"))
    if not body or not attributes or re.search(rb"[\r\n][ \t]*\{", body[0]):
        raise FileError("ARFF needs @attribute lines, @data and rows that are not sparse; use CSV")
    names = ["".join(attribute[:3]) for attribute in attributes]
    quote = re.search(rb"""[,\r\n] *(['"])""", body[0])
    settings = replace(options, separator=",", decimal=".", skip=line_at(data, len(head) + 1))
    layout = Layout(0, 0, names, len(names), [])
    sheet = read_delimited(data, settings, False, layout, quote[1].decode() if quote else "'")
    sheet = sheet.without(sheet.blank_rows())
    columns = []
    for column, (*_, nominal) in zip(sheet.cells.columns, attributes, strict=True):
        text = pc.utf8_trim_whitespace(column)
        text = pc.if_else(pc.equal(text, "?"), None, text)
        columns.append(text.dictionary_encode() if nominal else text)
    return replace(sheet, cells=pa.table(columns, names), notes=["ARFF"], is_data_only=True)
