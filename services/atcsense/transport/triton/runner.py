"""Runs a bundle's networks on Triton, through tritonclient."""

import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tritonclient.grpc import InferenceServerClient, InferInput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from atcsense.bundle.manifest import Bundle
from atcsense.bundle.runner import RunnerFactory
from atcsense.core.settings import Settings
from atcsense.errors import AtcsenseError, DeadlineError, UnavailableError
from atcsense.serving.deadline import call_on_cancel, get_remaining_timeout, raise_if_deadline_exceeded
from atcsense.serving.telemetry.traces import get_trace_headers, start_span
from atcsense.transport.rpc.connection import CHANNEL_OPTIONS, build_target
from atcsense.transport.rpc.security import Credentials
from atcsense.transport.triton.names import VARIANT_BY_VERSION, get_model_name

TOKEN_HEADER = "triton-grpc-protocol-token"
"""The header that Triton checks when it is started with --grpc-restricted-protocol=...:token=TOKEN."""

_REQUEST_TIMEOUT_SECONDS = 60
# The messages of the Python and onnxruntime backends for an input that the graph rejects. A retry cannot succeed.
_INVALID_INPUT_MESSAGES = ("[ONNXRuntimeError] : 2 :", "onnx runtime error 2:")
_RETRY_ROUND_COUNT = 2
_ATTEMPTS_PER_ROUND = 2  # consecutive attempts go to different replicas
_PROBE_SEQUENCE_LENGTH = 64
_ASYNC_INFER_LOCK = threading.Lock()  # `async_infer` passes the new call through an attribute of the shared client


class _InferenceFailedError(UnavailableError):
    """Triton could not run a request. The cause may be the input or the state of the server."""


def get_triton_credentials(settings: Settings) -> Credentials:
    """Return a client certificate with no token if `triton_cert` is set, and otherwise the shared credentials."""
    shared = Credentials.from_settings(settings)
    certificate_authority = settings.triton_ca or shared.ca
    if settings.triton_cert:
        return Credentials(ca=certificate_authority, cert=settings.triton_cert, key=settings.triton_key)
    return replace(shared, ca=certificate_authority)


def create_triton_runner_factory(bundle: Bundle, addresses: str, credentials: Credentials) -> RunnerFactory:
    """Return a factory of runners for the networks of `bundle`, which share one client of the Triton at `addresses`."""
    options = list(CHANNEL_OPTIONS.items())
    client = InferenceServerClient(
        build_target(addresses), creds=credentials.create_channel_credentials(), channel_args=options
    )
    headers = {TOKEN_HEADER: credentials.token} if credentials.token else {}
    return lambda network: TritonRunner(client, get_model_name(bundle, network), addresses, headers)


class TritonRunner:
    """Runs one Triton model. `addresses` is used only in error messages."""

    def __init__(
        self, client: InferenceServerClient, model_name: str, addresses: str, headers: Mapping[str, str]
    ) -> None:
        self._client = client
        self._model_name = model_name
        self._addresses = addresses
        self._headers = dict(headers)

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """Return the outputs for `inputs`. Raises the errors of `run_with_variant`."""
        return self.run_with_variant(inputs)[0]

    def run_with_variant(self, inputs: Mapping[str, NDArray[Any]]) -> tuple[list[NDArray[Any]], str]:
        """Return the outputs for `inputs`, and the variant of the graph that computed them.

        Raises UnavailableError for an outage, DeadlineError for a timeout, and AtcsenseError if the model fails only on
        `inputs`. A broken GPU and an oversized clip give the same error message, so a failure is attributed to `inputs`
        only if it repeats while a probe request succeeds.
        """
        for _ in range(_RETRY_ROUND_COUNT):
            for _ in range(_ATTEMPTS_PER_ROUND):
                try:
                    return self._run_inference(inputs)
                except _InferenceFailedError as error:
                    cause = str(error)
            self._run_inference(self._build_probe(inputs))
        raise AtcsenseError(f"{cause}; the model runs other input")

    def _build_probe(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Return one short sequence of zeros for each input, whose longest dynamic axis is taken as the time axis."""
        with self._translate_errors():
            declared_shapes = {tensor.name: list(tensor.dims) for tensor in self._config.input}
        probe = {}
        for name, array in inputs.items():
            dynamic_axes = [axis for axis, size in enumerate(declared_shapes[name]) if size < 0]
            _, time_axis = max(((array.shape[axis], axis) for axis in dynamic_axes), default=(0, None))
            shape = [
                _PROBE_SEQUENCE_LENGTH if axis == time_axis else max(size, 1)
                for axis, size in enumerate(declared_shapes[name])
            ]
            probe[name] = np.zeros(shape, array.dtype)
        return probe

    def _run_inference(self, inputs: Mapping[str, NDArray[Any]]) -> tuple[list[NDArray[Any]], str]:
        with start_span("triton", model=self._model_name), self._translate_errors():
            config = self._config  # read once, since a failure in another thread clears the cached value
            is_batched = config.max_batch_size > 0
            tensors = [_build_input(name, array[None] if is_batched else array) for name, array in inputs.items()]
            result = self._send_request(tensors, self._headers | get_trace_headers())
        # The result's arrays are read-only, and callers modify the outputs.
        outputs = [result.as_numpy(output.name).copy() for output in config.output]
        if is_batched:
            outputs = [output[0] for output in outputs]
        version = result.get_response().model_version
        return outputs, VARIANT_BY_VERSION.get(version, f"version{version}")

    def _send_request(self, tensors: list[InferInput], headers: Mapping[str, str]) -> Any:
        """Return Triton's result. Raises DeadlineError as soon as the caller cancels."""
        response: Future[tuple[Any, Any]] = Future()
        with _ASYNC_INFER_LOCK:
            call = self._client.async_infer(
                self._model_name,
                tensors,
                lambda result, error: response.set_result((result, error)),
                headers=headers,
                client_timeout=get_remaining_timeout(_REQUEST_TIMEOUT_SECONDS),
            )
        with call_on_cancel(call.cancel):
            result, error = response.result()
        if error:
            # A caller's cancellation or expired deadline must not be reported as an outage.
            raise_if_deadline_exceeded()
            raise error
        return result

    @cached_property
    def _config(self) -> Any:
        timeout = get_remaining_timeout(_REQUEST_TIMEOUT_SECONDS)
        return self._client.get_model_config(self._model_name, headers=self._headers, client_timeout=timeout).config

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert tritonclient's exceptions to this package's errors."""
        try:
            yield
        except InferenceServerException as error:
            self.__dict__.pop("_config", None)  # Triton may restart with a repository for the other backend
            message = f"Triton at {self._addresses}: {error.message()}"
            match str(error.status()).removeprefix("StatusCode."):
                case "NOT_FOUND":
                    hint = "start Triton with the repository that `atcsense models triton` writes"
                    raise UnavailableError(f"{message}; {hint}") from None
                case "DEADLINE_EXCEEDED":
                    raise DeadlineError(message) from None
                case "INVALID_ARGUMENT" | "INTERNAL" if any(text in message for text in _INVALID_INPUT_MESSAGES):
                    raise AtcsenseError(message) from None
                case "INVALID_ARGUMENT" | "INTERNAL" | "UNKNOWN":
                    raise _InferenceFailedError(message) from None
            raise UnavailableError(message) from None


def _build_input(name: str, array: NDArray[Any]) -> InferInput:
    return InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
