"""Feeds damaged files to our parsers, which may raise nothing but FileError.

python -m tests.files.fuzz [--parser NAME] [--seconds 600] [--seed 0]
"""

import argparse
import faulthandler
import gzip
import io
import random
import tempfile
import time
import traceback
import warnings
import zipfile
from itertools import count
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
from fastsoftimpute.files.columns import read_columns

AWKWARD = Path(__file__).with_name("awkward")
TEXT = b'Title\n\n"n","a";b\n"x ""y""",1,<0.2\n\xc3\xa9,"1,234.5",: c\n,,\nTotal,3,4\n'


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("t.csv"), data)
    return buffer.getvalue()


SAMPLES = {
    "delimited": [
        *(x.read_bytes() for x in sorted(AWKWARD.iterdir()) if x.stem != "tiny"),
        TEXT,
        b'"a" "b"\n"1" 1,5 2\n"2" NA 3\n',
        b"1::2::3::2020-01-02\r1::3::4::2020-01-03\r",
        b"0,1,2\n1990,1991,1992\n4,,6\n",
        gzip.compress(TEXT, mtime=0),
        zipped(TEXT),
    ],
    "arff": [(AWKWARD / "tiny.arff").read_bytes()],
    "netflix": [
        b"1:\n11,3,2005-09-06\n12,5,2005-05-13\n2:\n11,4,2005-10-19\n",
        b"1:\n11\n2:\n12\n",
    ],
    "matrix-market": [
        b"%%MatrixMarket matrix coordinate real symmetric\n%\n3 3 2\n2 1 +1.5\n3 3 0\n",
        b"%%MatrixMarket matrix array integer general\n2 2\n1\n2\n3\n4\n",
        b"%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n",
    ],
}
PIECES = [
    *(bytes([byte]) for byte in b",;\t| \"'\\\n\r\0\x1f\xff:#%@{=<-+.e019"),
    *(b"\r\n", b"\n\n", b'""', b"::", b"NA", b"1e999", b"9" * 25, b"2020", b" p", b"Total", b"nan"),
    *("\ufeff".encode(), "٣".encode(), "\u2028".encode(), "\u00a0".encode()),
]


def damaged(data, rng):
    for _ in range(rng.randint(1, 6)):
        at, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        lines = data.splitlines(keepends=True) or [b""]
        data = rng.choice(
            [
                data[:at] + rng.choice(PIECES) + data[at:],
                data[:at] + rng.choice(PIECES) + data[at + rng.randint(1, 4) :],
                data[:at] + data[other : other + 30] + data[at:],
                data[:at] + data[at + rng.randint(1, 200) :],
                data.replace(data[at : at + 1] or b",", rng.choice(PIECES)),
                b"".join(rng.choices(lines, k=rng.randint(1, len(lines)))),
            ]
        )
    return data


def read_and_write(path):
    table = fsi.read_table(path, n_threads=1)
    table.write(path.with_suffix(".csv"), np.full(table.values.shape, np.nan))
    table.write(path.with_suffix(".csv"), table.frame)


READERS = [read_and_write, fsi.read_ratings, fsi.read_pairs, lambda x: read_columns(x, ids=[1])]


def failure(parser, seed, folder):
    """Return the account of a fault, or None."""
    rng = random.Random(seed)
    path = Path(folder, "input")
    path.write_bytes(data := damaged(rng.choice(SAMPLES[parser]), rng))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            rng.choice(READERS)(path)
    except fsi.FileError:
        pass
    except Exception:
        return f"seed {seed}: {data!r}\n{traceback.format_exc(-3)}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parser", choices=SAMPLES, default="delimited")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    faulthandler.enable()
    end, faults = time.monotonic() + args.seconds, {}
    with tempfile.TemporaryDirectory() as folder:
        for done in count(1):
            fault = failure(args.parser, args.seed + done, folder)
            if fault and faults.setdefault(fault.splitlines()[1], fault) is fault:
                print(fault, flush=True)
            if time.monotonic() > end:
                break
    seconds = time.process_time()
    print(f"{args.parser}: {done:,} inputs, {seconds:.0f} s of processor, {len(faults)} faults")
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
