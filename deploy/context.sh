#!/usr/bin/env bash
# Writes the Dockerfile's inputs to build/context: the wheels for Linux on x86-64, and the built model.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
context=build/context

download_wheels() {
    local directory=$context/wheels/$1
    local python_version=$2
    shift 2
    # pip matches platform tags exactly, so list every glibc version up to that of the base image.
    "$python" -m pip download --quiet --dest "$directory" --only-binary :all: --python-version "$python_version" \
        --platform manylinux2014_x86_64 --platform=manylinux_2_{17..35}_x86_64 "$@"
}

rm -rf "$context/model" "$context/wheels/atcsense"
"$python" -m pip wheel --quiet --no-deps --wheel-dir "$context/wheels/atcsense" .
"$python" -m atcsense models build "$context/model"

# Download again only when the dependencies change, so that the largest image layers stay cached.
dependency_checksum=$(cat .python-version pyproject.toml deploy/context.sh | cksum)
if [ "$(cat "$context/stamp" 2>/dev/null)" != "$dependency_checksum" ]; then
    rm -rf "$context/stamp" "$context/wheels/libraries" "$context/wheels/triton"
    download_wheels libraries "$(cat .python-version)" "$context"/wheels/atcsense/*.whl
    rm "$context"/wheels/libraries/atcsense-*.whl
    # Both images use one ONNX Runtime version, so that a clip gives the same result with and without Triton.
    onnxruntime_version=$(basename "$context"/wheels/libraries/onnxruntime-*.whl | cut -d - -f 2)
    download_wheels triton 3.12 'numpy<2' "onnxruntime==$onnxruntime_version"
    download_wheels triton 3.12 --no-deps nvidia-pytriton==0.7.0
    echo "$dependency_checksum" > "$context/stamp"
fi
chmod -R a+rX "$context"
