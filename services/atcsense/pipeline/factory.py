"""Assembles a pipeline from a bundle, for Engine and for the servers."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from atcsense.bundle.locate import ensure_built
from atcsense.bundle.manifest import Bundle
from atcsense.bundle.runner import RunnerFactory
from atcsense.flights.correction import EventCorrector
from atcsense.follow.operations.classifier import OperationClassifier
from atcsense.pipeline.pipeline import Pipeline
from atcsense.recognition.front_end import FrontEnd
from atcsense.recognition.protocol import FeatureStage
from atcsense.understanding.understander import UnderstandingStage

if TYPE_CHECKING:
    from atcsense.recognition.recogniser import Recogniser


class StageWrapper(Protocol):
    """Adds behaviour, such as telemetry, to a stage."""

    def __call__[Stage](self, stage: Stage, name: str, /) -> Stage:
        """Return an object with the interface of `stage`. `name` is the stage's name in metrics and traces."""


def _leave_unwrapped[Stage](stage: Stage, name: str, /) -> Stage:
    return stage


def build_pipeline(
    bundle: Bundle,
    *,
    understanding: UnderstandingStage,
    correction: EventCorrector,
    features: FeatureStage | None = None,
    wrap_stage: StageWrapper = _leave_unwrapped,
) -> Pipeline:
    """Return a pipeline of the given local or remote stages, each passed through `wrap_stage`.

    `features` overrides the front end of `bundle`. Raises ModelError if the operation classifier cannot be loaded.
    """
    return Pipeline(
        features=wrap_stage(features or FrontEnd(bundle), "features"),
        understanding=wrap_stage(understanding, "understanding"),
        correction=wrap_stage(correction, "correction"),
        operations=wrap_stage(OperationClassifier.load(bundle), "operation"),
        bundle_label=bundle.label,
    )


def load_recogniser(bundle: Bundle, create_runner_factory: Callable[[Bundle], RunnerFactory]) -> Recogniser:
    """Build `bundle` if necessary, and return its recogniser. Raises ModelError if the build or a file fails.

    `create_runner_factory` receives the built bundle, and determines where its networks run.
    """
    # A top-level import would add numba's start-up time and memory to text-only use and to the other services.
    from atcsense.recognition.recogniser import Recogniser

    built_bundle = ensure_built(bundle)
    return Recogniser.load(built_bundle, create_runner_factory(built_bundle))
