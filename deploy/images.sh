#!/usr/bin/env bash
# Builds both images from build/context, and saves them in build/images. BUILDER is docker, podman or buildah.
set -euo pipefail
cd "$(dirname "$0")/.."
read -ra builder <<< "${BUILDER:-docker}"
export BUILDAH_LAYERS=true
rm -rf build/images
mkdir -p build/images

build_image() {
    local target=$1
    local name=${REGISTRY:-localhost}/$2:$TAG
    local archive=build/images/$2.tar
    "${builder[@]}" build --platform linux/amd64 --target "$target" --tag "$name" \
        ${BASE:+--build-arg "BASE=$BASE"} ${TRITON_BASE:+--build-arg "TRITON_BASE=$TRITON_BASE"} .
    if [[ ${builder[*]} == *buildah* ]]; then
        "${builder[@]}" push --quiet "$name" "docker-archive:$archive:$name"
    else
        "${builder[@]}" save --output "$archive" "$name"
    fi
}

build_image service atcsense
build_image triton atcsense-triton
