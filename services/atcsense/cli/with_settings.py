"""Generates a command's options from the fields of `Settings` that it uses."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from atcsense.core.settings import Settings

Command = Callable[..., None]

CLIENT_SETTINGS = ("token", "tls", "tls_ca", "tls_cert", "tls_key")
KAFKA_SETTINGS = tuple(name for name in Settings.model_fields if name.startswith("kafka"))
PROCESS_SETTINGS = (*CLIENT_SETTINGS, "tls_client_ca", "site", "flights", "drain_seconds", "admin", "otlp", "log_level")
STAGE_SETTINGS = ("features", "recognition", "understanding", "correction")
TRITON_SETTINGS = tuple(name for name in Settings.model_fields if name.startswith("triton"))
ARCHIVE_SETTINGS = tuple(name for name in Settings.model_fields if name.startswith("archive"))
PIPELINE_SETTINGS = ("model", "min_confidence", "threads", "dial_feeds", *STAGE_SETTINGS, *TRITON_SETTINGS)

_CONFIG_OPTION = typer.Option(envvar="ATCSENSE_CONFIG", help="A TOML file of settings. Its keys are the option names.")


def with_settings(*setting_names: str) -> Callable[[Command], Command]:
    """Return a decorator that adds `--config` and an option for each of `setting_names` to a command.

    The command receives the validated values in its `settings` parameter.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run_command(config: Path | None, **arguments: Any) -> None:
            option_values = {name: arguments.pop(name) for name in setting_names}
            overrides = {name: value for name, value in option_values.items() if value not in (None, [])}
            command(settings=Settings.load(config, overrides), **arguments)

        # Typer derives the options from the signature and the annotations.
        parameters = [
            parameter for name, parameter in inspect.signature(command).parameters.items() if name != "settings"
        ]
        parameters.append(_create_parameter("config", Annotated[Path | None, _CONFIG_OPTION]))
        parameters += [_create_parameter(name, _build_option_annotation(name)) for name in setting_names]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return decorate


def _create_parameter(name: str, annotation: object) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _build_option_annotation(setting_name: str) -> object:
    """Return the option's annotation. Values stay strings, so that `Settings` alone validates them from any source."""
    field = Settings.model_fields[setting_name]
    if field.annotation in (bool, bool | None):
        return Annotated[bool | None, typer.Option(help=field.description, show_default=False)]
    default_text = f"  [default: {field.default}]" if field.default else ""
    option = typer.Option(metavar="VALUE", help=f"{field.description}{default_text}", show_default=False)
    if setting_name == "flights":
        return Annotated[list[str] | None, option]
    return Annotated[str | None, option]
