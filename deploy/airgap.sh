#!/usr/bin/env bash
# usage: airgap.sh DIRECTORY. Copies the images, chart, wheels and model to DIRECTORY, with their checksums.
set -euo pipefail
mkdir -p "$(dirname "$1")"
mkdir "$1"
output_directory=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."

cp -R build/images build/context/model LICENSE NOTICE docs/deploying.md "$output_directory"
mkdir "$output_directory/wheels"
cp build/context/wheels/{atcsense,libraries}/*.whl "$output_directory/wheels"
helm package charts/atcsense --app-version "$TAG" --destination "$output_directory"

cd "$output_directory"
checksum_command=$(command -v sha256sum || echo shasum -a 256)
find . -type f ! -name SHA256SUMS | sort | xargs $checksum_command > SHA256SUMS
du -sh "$output_directory"
