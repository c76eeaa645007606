# Generates a Go client, from this directory: `buf generate --output DIRECTORY`.
# The plugins are local programs, so generation works offline. docs/grpc.md shows how to install them.
version: v2
plugins:
  - local: protoc-gen-go
    out: .
    opt: paths=source_relative
  - local: protoc-gen-go-grpc
    out: .
    opt: paths=source_relative
