#!/usr/bin/env bash
# Run pytest, with these arguments, in an Arm Python that qemu emulates on an x86-64 Linux.
# It needs micromamba, and Debian's qemu-user-static.
set -euo pipefail
cd "$(dirname "$0")/../.."
prefix="$PWD/.venv-arm"

if [ ! -e "$prefix/.installed" ]; then
    micromamba create --quiet --yes --no-pyc --prefix "$prefix" --platform linux-aarch64 \
        -c conda-forge python=3.11 sysroot_linux-aarch64 libstdcxx
    install=(
        .venv/bin/pip install --quiet --no-compile --upgrade --only-binary :all:
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64
        --platform manylinux2014_aarch64 --python-version 3.11
        --target "$prefix/lib/python3.11/site-packages"
    )
    "${install[@]}" . -r requirements/arm.txt
    # pip would choose PyTorch's dependencies for this machine, which means all of CUDA.
    "${install[@]}" --no-deps torch==2.9.1 stable-baselines3
    touch "$prefix/.installed"
fi

export PYTHONPATH="$PWD/src" NUMBA_CACHE_DIR="$prefix/kernels" OMP_NUM_THREADS=1
# This is the core of AWS's Graviton2.
exec qemu-aarch64-static -cpu neoverse-n1 -L "$prefix/aarch64-conda-linux-gnu/sysroot" \
    -E LD_LIBRARY_PATH="$prefix/lib" "$prefix/bin/python" -m pytest "$@"
