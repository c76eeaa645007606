#!/usr/bin/env bash
# usage: install.sh DIRECTORY. Installs the real servers that the tests and `make stack` run.
# A component that cannot be installed is reported, and the tests that need it are skipped.
set -euo pipefail
script_directory=$(dirname "$(realpath "$0")")
mkdir -p "$1"
install_directory=$(realpath "$1")

install_kafka() {
    mvn --quiet --batch-mode --file "$script_directory/pom.xml" dependency:copy-dependencies -DoutputDirectory="$install_directory/kafka"
}

# NVIDIA's wheel contains a real tritonserver. Its Python backend needs NumPy 1, which supports Python 3.12 at most.
install_triton() {
    local python_version=3.12
    micromamba create --quiet --yes --prefix "$install_directory/triton-python" --channel conda-forge "python=$python_version"
    "$install_directory/triton-python/bin/python" -m venv "$install_directory/triton"
    "$install_directory/triton/bin/pip" install --quiet --disable-pip-version-check --no-deps nvidia-pytriton==0.7.0
    "$install_directory/triton/bin/pip" install --quiet --disable-pip-version-check --no-warn-conflicts 'numpy<2' onnxruntime
    server=$install_directory/triton/lib/python$python_version/site-packages/pytriton/tritonserver
    cp "$server/python_backend_stubs/$python_version/triton_python_backend_stub" "$server/backends/python/"
    ln -sfn "$server" "$install_directory/triton/server"
}

install_postgres() {
    micromamba create --quiet --yes --prefix "$install_directory/postgres" --channel conda-forge postgresql=18
}

install_tools() {
    micromamba create --quiet --yes --prefix "$install_directory/tools" --channel conda-forge \
        buf grpcurl kubernetes-helm=4.2.0 kubernetes-client=1.34.3
}

for component in kafka postgres triton tools; do
    [ -e "$install_directory/$component.done" ] && continue
    # Bash ignores `set -e` in a function that is called as an `if` condition, so the function runs as a job.
    "install_$component" &
    if wait $!; then
        touch "$install_directory/$component.done"
    else
        echo "$component could not be installed; see docs/contributing.md" >&2
    fi
done
