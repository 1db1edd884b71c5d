#!/bin/sh
# Installs each peer in an environment of its own:  install.sh DIR [PEER ...]
# Give DIR to the benchmarks as --peers. Each environment's BUILD.txt says how it was built.
set -eu
root=${1:?usage: install.sh DIR [PEER ...]}
shift
[ $# -gt 0 ] || set -- cmfrec libmf implicit fancyimpute optspace miceforest r fect mice missforest

pip_install() {
    "${PYTHON:-python3}" -m venv "$home"
    "$home/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

record() {
    version=$("$home/bin/python" -c "import importlib.metadata as m; print(m.version('${2:-$peer}'))")
    echo "${2:-$peer} $version, $1" >"$home/BUILD.txt"
}

r_install() { # Without this step, the Rscript on PATH is used.
    package=r-$(echo "$1" | tr '[:upper:]' '[:lower:]')
    "${CONDA:-micromamba}" create --yes --quiet --prefix "$home" -c conda-forge "$package"
    version=$("$home/bin/Rscript" -e "cat(packageDescription('$1')\$Version)")
    echo "R $1 $version, conda-forge's build on OpenBLAS" >"$home/BUILD.txt"
}

for peer; do
    home=$root/$peer
    compiler="$(basename "${CC:-gcc}") $("${CC:-gcc}" -dumpversion)"
    case $peer in
    cmfrec) # From source, where its own build adds the flags below.
        pip_install --no-binary cmfrec cmfrec threadpoolctl
        record "from source with $compiler -O3 -march=native -fopenmp -flto"
        ;;
    libmf) # Its vector code (AVX) and OpenMP are off unless these macros are set.
        flags="-O3 -march=native -fopenmp -DUSEAVX -DUSEOMP"
        (
            export CFLAGS="$flags" CXXFLAGS="$flags" LDFLAGS=-fopenmp
            pip_install --no-cache-dir --no-binary libmf libmf threadpoolctl
        )
        record "from source with $compiler $flags"
        ;;
    fancyimpute) # It passes an argument that scikit-learn 1.6 renamed.
        pip_install fancyimpute "scikit-learn<1.6"
        record "on NumPy's OpenBLAS"
        ;;
    optspace) # gemelli's OptSpace needs none of the package's other dependencies.
        pip_install numpy scipy
        pip_install --no-deps gemelli==0.0.13
        record "its OptSpace on NumPy's OpenBLAS" gemelli
        ;;
    spark) # It needs Java 17 or later on PATH.
        pip_install pyspark numpy pandas pyarrow
        record "in local mode" pyspark
        ;;
    implicit)
        pip_install implicit
        record "the makers' wheel"
        ;;
    miceforest) # It calls a private method that LightGBM 4.7 changed.
        pip_install miceforest "lightgbm<4.7"
        record "on LightGBM's wheel"
        ;;
    r) r_install softImpute ;;
    missforest) r_install missForest ;;
    fect | mice) r_install "$peer" ;;
    *)
        echo "unknown peer: $peer" >&2
        exit 2
        ;;
    esac
    cat "$home/BUILD.txt"
done
