#!/bin/sh
# numba reads a cache only from a writable directory, and the image's root may be read-only.
set -e
if ! mkdir -p "$NUMBA_CACHE_DIR"; then
    echo "atcsense needs a writable /tmp; mount a tmpfs or an emptyDir there" >&2
    exit 1
fi
cp -R /opt/atcsense/numba/. "$NUMBA_CACHE_DIR"
exec atcsense "$@"
