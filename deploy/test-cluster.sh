#!/usr/bin/env bash
# usage: test-cluster.sh KUBECONFIG [PYTEST OPTIONS]. Runs test_cluster.py against that cluster. With an empty
# KUBECONFIG it builds the images, and starts and stops a cluster with the scripts in the directory TESTCLUSTER.
set -euo pipefail
kubeconfig=${1:+$(realpath "$1")}
shift
cd "$(dirname "$0")/.."
test_command=("${PYTHON:-python3}" -m pytest -o 'pythonpath=tests deploy' -x -v -s deploy/test_cluster.py "$@")

if [ -n "$kubeconfig" ]; then
    TEST_KUBECONFIG=$kubeconfig exec "${test_command[@]}"
fi
if [ ! -x "${TESTCLUSTER:-}/up.sh" ]; then
    echo "specify a cluster for the tests: make test-cluster KUBECONFIG=FILE; see docs/deploying.md" >&2
    exit 2
fi
: "${K8S_BIN:?set K8S_BIN to the directory that contains kube-apiserver, kubelet, etcd and coredns; see docs/deploying.md}"

cache_directory=$PWD/build/testcluster
builder=(unshare -n -m buildah --root "$cache_directory/root" --runroot "$cache_directory/run" --storage-driver overlay)
export BUILDAH_ISOLATION=chroot

# Builds a substitute for the official Python image, so that no registry is needed.
build_python_image() {
    local directory=$cache_directory/python-$1
    [ -d "$directory/prefix" ] || micromamba create --quiet --yes --prefix "$directory/prefix" --channel conda-forge "python=$1"
    printf 'FROM localhost/base:bookworm\nCOPY prefix /usr/local\nRUN ldconfig\n' > "$directory/Dockerfile"
    "${builder[@]}" build --quiet --layers --pull-never --tag "localhost/python:$1" "$directory"
}

deploy/context.sh
[ -s "$cache_directory/pause.tar" ] || "$TESTCLUSTER/images.sh" "$cache_directory"
build_python_image "$(cat .python-version)"
build_python_image 3.12
BASE=localhost/python:$(cat .python-version) TRITON_BASE=localhost/python:3.12 BUILDER="${builder[*]}" deploy/images.sh

state_directory=$(mktemp -d)
trap '"$TESTCLUSTER/down.sh" "$state_directory"; rm -rf "$state_directory"' EXIT
"$TESTCLUSTER/up.sh" "$state_directory" "$cache_directory/pause.tar"
# The images are imported after up.sh, because on a busy machine the import exceeds its timeout of one minute.
for image in build/images/*.tar; do
    ctr --address "/proc/$(cat "$state_directory/pid")/root/run/containerd/containerd.sock" --namespace k8s.io images import "$image"
done
TEST_KUBECONFIG=$state_directory/kubeconfig KAFKA_HOST=10.88.0.1 "$TESTCLUSTER/in.sh" "$state_directory" "${test_command[@]}"
