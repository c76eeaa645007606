"""Generates api.md from the protos and settings.md from the settings. `make protos` runs it."""

import sys
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc

from atcsense.core.settings import ENVIRONMENT_PREFIX, Settings

PROTO_DIRECTORY = Path(__file__).parents[1] / "protos"
PUBLIC_PROTO_NAMES = (
    "gateway audio transmission event recognition instruction flight reports follow operation archive"
).split()

# Field numbers in descriptor.proto. The source location of a comment is a path of these numbers and list indices.
MESSAGE_FIELD = 4
ENUM_FIELD = 5
SERVICE_FIELD = 6
MEMBER_FIELD = 2  # the fields of a message, the values of an enum and the methods of a service


def compile_protos() -> list[FileDescriptorProto]:
    """Return the descriptors of the public protos, with their comments. Exit if protoc fails."""
    include_options = [f"-I{PROTO_DIRECTORY}", f"-I{files('grpc_tools') / '_proto'}"]
    file_names = [f"atcsense/v1/{name}.proto" for name in PUBLIC_PROTO_NAMES]
    with tempfile.NamedTemporaryFile() as output_file:
        if protoc.main(["protoc", *include_options, "--include_source_info", f"-o{output_file.name}", *file_names]):
            sys.exit(1)
        descriptors_by_name = {file.name: file for file in FileDescriptorSet.FromString(output_file.read()).file}
    return [descriptors_by_name[name] for name in file_names]


def format_type_name(type_name: str) -> str:
    """Return the unqualified `type_name`, as a link to its section if it is an atcsense type."""
    name = type_name.rpartition(".")[2]
    return f"[{name}](#{name.lower()})" if type_name.startswith(".atcsense") else name


def format_method_type(type_name: str, is_streaming: bool) -> str:
    """Return the request or response type of a method as Markdown."""
    name = format_type_name(type_name)
    return f"stream of {name}" if is_streaming else name


def format_field_type(field: FieldDescriptorProto, message: DescriptorProto) -> str:
    """Return the type of `field`, a field of `message`, as Markdown."""
    map_entry = next((nested for nested in message.nested_type if field.type_name.endswith(f".{nested.name}")), None)
    if map_entry:
        key_type, value_type = (format_field_type(entry_field, map_entry) for entry_field in map_entry.field)
        return f"map of {key_type} to {value_type}"
    name = format_type_name(field.type_name) or FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    if field.label == field.LABEL_REPEATED:
        return f"repeated {name}"
    if field.proto3_optional:
        return f"optional {name}"
    if field.HasField("oneof_index"):
        return f"{name}, one of `{message.oneof_decl[field.oneof_index].name}`"
    return name


def format_table(header: str, rows: list[tuple[str, ...]]) -> Iterator[str]:
    """Yield the lines of a Markdown table, or nothing if `rows` is empty."""
    if rows:
        yield f"| {header} |\n|{'---|' * len(rows[0])}"
        yield from ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)
        yield ""


def format_proto_file(file: FileDescriptorProto) -> Iterator[str]:
    """Yield the Markdown section for the services, messages and enums of `file`."""
    comments = {
        tuple(location.path): " ".join(location.leading_comments.split()) for location in file.source_code_info.location
    }
    yield f"## {Path(file.name).name}\n"
    definitions_by_field = {SERVICE_FIELD: file.service, MESSAGE_FIELD: file.message_type, ENUM_FIELD: file.enum_type}
    for field_number, definitions in definitions_by_field.items():
        for definition_index, definition in enumerate(definitions):
            yield f"### {definition.name}\n"
            comment = comments[field_number, definition_index]
            if comment:
                yield f"{comment}\n"
            if field_number == SERVICE_FIELD:
                header = "Method | Request | Response | Meaning"
                rows = [
                    (
                        f"`{method.name}`",
                        format_method_type(method.input_type, method.client_streaming),
                        format_method_type(method.output_type, method.server_streaming),
                    )
                    for method in definition.method
                ]
            elif field_number == MESSAGE_FIELD:
                header = "Field | Type | Meaning"
                rows = [(f"`{field.name}`", format_field_type(field, definition)) for field in definition.field]
            else:
                header = "Value | Meaning"
                rows = [(f"`{value.name}`",) for value in definition.value]
            commented_rows = [
                (*row, comments[field_number, definition_index, MEMBER_FIELD, member_index])
                for member_index, row in enumerate(rows)
            ]
            yield from format_table(header, commented_rows)


def generate_api_page() -> Iterator[str]:
    """Yield the lines of api.md."""
    yield "# API reference\n\nThe package `atcsense.v1`. `make protos` writes this page from the protos.\n"
    for file in compile_protos():
        yield from format_proto_file(file)


def generate_settings_page() -> Iterator[str]:
    """Yield the lines of settings.md."""
    yield "# Settings\n"
    yield "A setting is read from its flag, then its environment variable, then the TOML file that `--config` or"
    yield f"`{ENVIRONMENT_PREFIX}CONFIG` names. `max_calls` is `--max-calls` and `{ENVIRONMENT_PREFIX}MAX_CALLS`."
    yield "Paths in the file are relative to its directory. Pass secrets as environment variables, because other"
    yield "users can see flags. All settings are validated at startup, and each command's `--help` lists those that"
    yield "it uses. `make protos` generates this page from the code.\n"
    rows = [
        (f"`{name}`", f"`{field.default}`" if field.default else "", field.description or "")
        for name, field in Settings.model_fields.items()
    ]
    yield from format_table("Setting | Default | Meaning", rows)


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    (output_directory / "api.md").write_text("\n".join(generate_api_page()), "utf-8")
    (output_directory / "settings.md").write_text("\n".join(generate_settings_page()), "utf-8")
