"""Check the syntax and types of every C++ file of a configured build, for macOS and for Windows.

Usage: cross_syntax.py BUILD_FOLDER [FILE...]. The compiler is ziglang's Clang, which brings libc++
and both systems' headers. Nothing is generated or linked.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pybind11

Flags = tuple[str, ...]

TARGETS = ("aarch64-macos.13.3", "x86_64-windows-gnu")
LIBRARIES = ("Eigen", "Spectra", "doctest")
# Most of a file's time goes into these, so files are grouped by which of them they include.
HEAVY = {"Eigen/Core", "pybind11/numpy.h", "functional"}
INCLUDE = re.compile(r'^#include ([<"])(.+)[>"]', re.MULTILINE)
# Enough of the header in which Python describes its system. The installed one describes this one.
PYCONFIG = """
#include <unistd.h>
#define SIZEOF_INT __SIZEOF_INT__
#define SIZEOF_LONG __SIZEOF_LONG__
#define SIZEOF_LONG_LONG __SIZEOF_LONG_LONG__
#define SIZEOF_SIZE_T __SIZEOF_SIZE_T__
#define SIZEOF_VOID_P __SIZEOF_POINTER__
#define SIZEOF_WCHAR_T __SIZEOF_WCHAR_T__
#define HAVE_SSIZE_T 1
#define HAVE_WCHAR_H 1
#ifdef _WIN32
#define NT_THREADS 1
#else
#define HAVE_PTHREAD_H 1
#endif
"""


def gather_headers(build: Path, folder: Path) -> None:
    """Put the libraries' headers in `folder`, away from the system's, which may be beside them."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(sysconfig.get_path("include"), folder)
    (folder / "pyconfig.h").write_text(PYCONFIG)
    cache = (build / "CMakeCache.txt").read_text()
    found = dict(re.findall(r"^FSI_(\w+)_INCLUDE_DIR:\w+=(.*)$", cache, re.MULTILINE))
    for name in LIBRARIES:
        (folder / name).symlink_to(Path(found[name.upper()], name))
    (folder / "pybind11").symlink_to(Path(pybind11.get_include(), "pybind11"))


def library_headers(file: Path, flags: Flags) -> set[str]:
    """Return the <headers> that a file includes, itself or through the project's headers."""
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    found, seen, waiting = set(), {file}, [file]
    while waiting:
        file = waiting.pop()
        for bracket, name in INCLUDE.findall(file.read_text(encoding="utf-8")):
            if bracket == "<":
                found.add(name)
                continue
            paths = {folder / name for folder in (file.parent, *folders)} - seen
            waiting += filter(Path.is_file, paths)
            seen |= paths
    return found


def clang(target: str, flags: Flags, action: Flags, *arguments: str | Path) -> bool:
    """Run one action of Clang's front end, print its errors, and return whether it had none."""
    if not target.startswith("x86_64"):
        flags = tuple(flag for flag in flags if not flag.startswith("-m"))
    # Under -E zig neither links nor looks for an object file, and the later action replaces it.
    words = [sys.executable, "-m", "ziglang", "c++", "-target", target, "-w", "-E", *flags]
    words += [word for option in action for word in ("-Xclang", option)]
    done = subprocess.run([*words, *arguments], capture_output=True, text=True)
    if done.returncode:
        print(f"For {target}:\n{done.stderr}", file=sys.stderr, flush=True)
    return done.returncode == 0


def check_group(target: str, flags: Flags, files: dict[Path, set[str]], scratch: Path) -> bool:
    """Check files that have the same flags, each given with its library headers.

    Only what all of them include anyway is precompiled, so a missing #include still shows.
    """
    action: Flags = ("-fsyntax-only",)
    header, compiled = scratch.with_suffix(".hpp"), scratch.with_suffix(".pch")
    if len(files) > 2:
        shared = sorted(set.intersection(*files.values()))
        header.write_text("".join(f"#include <{name}>\n" for name in shared))
        emit = ("-emit-pch", "-fpch-instantiate-templates")
        if not clang(target, flags, emit, "-x", "c++", header, "-o", compiled):
            return False
        action += ("-include-pch", str(compiled))
    passed = [clang(target, flags, action, file) for file in files]
    compiled.unlink(missing_ok=True)
    return all(passed)


def main(build: Path, *only: Path) -> int:
    work = build / "cross"
    gather_headers(build, work)
    groups: dict[tuple[Flags, frozenset[str]], dict[Path, set[str]]] = defaultdict(dict)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file, words = Path(entry["file"]), shlex.split(entry["command"])
        if only and file not in only:
            continue
        kept = [word for word in words if word.startswith(("-D", "-I", "-std=", "-mavx", "-mfma"))]
        # Apple's math.h includes a part of float.h, after which zig's libc++ would skip the rest.
        flags = (*kept, "-isystem", str(work), "-include", "cfloat")
        headers = library_headers(file, flags)
        groups[flags, frozenset(headers & HEAVY)][file] = headers
    jobs = [
        (target, flags, files, work / f"{number}-{target}.group")
        for number, ((flags, _), files) in enumerate(groups.items())
        for target in TARGETS
    ]
    with ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "1"))) as pool:
        passed = list(pool.map(lambda job: check_group(*job), jobs))
    print(f"Checked {sum(map(len, groups.values()))} files for {' and '.join(TARGETS)}")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*(Path(argument).resolve() for argument in sys.argv[1:])))
