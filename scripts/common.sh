# Shared by the scripts beside it, which run from the repository's root.
#   PYTHON                       the interpreter that a new environment is made from (python3)
#   VENV                         the environment, which also holds the build (.venv)
#   CMAKE_BUILD_PARALLEL_LEVEL   how many compilers run at once (one for each processor)
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

root=$PWD
venv=${VENV:-$root/.venv}
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}

say() { printf '== %s\n' "$*" >&2; }

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# need COMMAND WHERE: stops, saying where to get it, unless the command exists.
need() { command -v "$1" >/dev/null || fail "$1 is needed: $2"; }

# make_venv FOLDER
make_venv() {
    local python=${PYTHON:-python3}
    [[ -x $1/bin/pip ]] && return
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        fail "Python 3.10 or later is needed; set PYTHON to one"
    "$python" -m venv "$1"
}

# use_tools [GROUP...]: enters the environment, with the build tools and these dependency groups.
use_tools() {
    local group groups=(--group build)
    for group in "$@"; do groups+=(--group "$group"); done
    make_venv "$venv"
    export PATH=$venv/bin:$PATH
    python -m pip install -qq 'pip>=25.1'
    python -m pip install -qq --no-compile "${groups[@]}"
}

# install_project [PIP_OPTION...]: an editable install, which recompiles only what changed.
install_project() {
    say "Building and installing into $venv (the first time takes a few minutes)"
    python -m pip install -qq --no-build-isolation --editable . -Cbuild-dir="$venv/build" "$@"
}

# One build serves the Python tests and the C++ tests.
install_project_with_tests() {
    install_project -Ccmake.define.FSI_TESTS=ON
}

# list_compile_commands FOLDER: writes compile_commands.json there, for every C++ file.
list_compile_commands() {
    cmake -S . -B "$1" -G Ninja --log-level=WARNING -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
        -DFSI_PYTHON=ON -DFSI_TESTS=ON -Dpybind11_DIR="$(python -m pybind11 --cmakedir)" >/dev/null
}

# run_ctest FOLDER
run_ctest() { ctest --test-dir "$1" --output-on-failure --no-tests=error; }
