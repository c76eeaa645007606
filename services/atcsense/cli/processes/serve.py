"""Runs the process of `atcsense serve`."""

from atcsense.cli.processes.components import ProcessComponents
from atcsense.cli.processes.lifecycle import Lifecycle
from atcsense.core.settings import Settings
from atcsense.errors import InputError
from atcsense.serving.session import Backend
from atcsense.transport.rpc import stage_servers
from atcsense.transport.rpc.gateway import GatewayServicer
from atcsense.transport.rpc.security import check_exposure
from atcsense.transport.rpc.server import Server

_MODEL_STAGE_NAMES = ("features", "recognition", "understanding")  # their clients must have the same model bundle
STAGE_NAMES = (*_MODEL_STAGE_NAMES, "correction", "follow")


def run_server(service_name: str | None, settings: Settings) -> None:
    """Serve one gRPC service until shutdown.

    If `service_name` is None, serve the gateway, and run each stage locally unless `settings` has its address. Raises
    InputError if it is "gateway" and a stage has no address.
    """
    check_exposure(settings)
    if service_name == "gateway":
        _check_stage_addresses(settings)
    if service_name == "archive" and not (settings.kafka and settings.archive_days):
        raise InputError("the archive service needs --kafka, and --archive-days above 0")
    service_name = service_name or "gateway"
    with Lifecycle(service_name, settings) as lifecycle:
        components = ProcessComponents(lifecycle, served_stage=service_name)
        servicer = _create_servicer(service_name, components, lifecycle)
        bundle_label = components.bundle.label if service_name in _MODEL_STAGE_NAMES else None
        server = Server(service_name, servicer, settings, bundle_label)
        if components.wait_for_restored_state():
            address = server.start()
            lifecycle.add_exit_callback(server.drain)
            lifecycle.serve_until_shutdown(listen=address)


def _check_stage_addresses(settings: Settings) -> None:
    for stage_name in STAGE_NAMES:
        if not getattr(settings, stage_name):
            raise InputError(
                f"the gateway needs --{stage_name} HOST:PORT; plain `atcsense serve` runs the stages itself"
            )


def _create_servicer(service_name: str, components: ProcessComponents, lifecycle: Lifecycle) -> object:
    match service_name:
        case "features":
            return stage_servers.FeaturesServicer(components.features)
        case "recognition":
            return stage_servers.RecognitionServicer(components.recognition)
        case "understanding":
            return stage_servers.UnderstandingServicer(components.understanding)
        case "correction":
            return stage_servers.CorrectionServicer(components.correction)
        case "follow":
            has_kafka = bool(lifecycle.settings.kafka)
            return stage_servers.FollowServicer(components.follow, lifecycle.draining, reads_from_kafka=has_kafka)
        case "archive":
            return stage_servers.ArchiveServicer(components.start_archive_consumer())
    archive = components.archive_reader  # first, so that an unusable archive fails before the models are loaded
    backend = Backend(
        components.pipeline,
        components.correction,
        components.event_queue,
        lifecycle.draining,
        components.archives_audio,
    )
    return GatewayServicer(backend, components.follow, archive)
