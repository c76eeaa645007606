"""Downloads files from the model hub into its local cache."""

from pathlib import Path

from huggingface_hub import constants, hf_hub_download

from atcsense.errors import ModelError

_MAX_TIMEOUT_SECONDS = 24 * 3600


def download_file(
    repository: str, file_name: str, revision: str | None = None, error_hint: str = "check the network"
) -> Path:
    """Return the cached path of `file_name`. Raises ModelError, ending in `error_hint`, if the download fails."""
    _cap_timeouts()
    try:
        return Path(hf_hub_download(repository, file_name, revision=revision))
    except Exception as error:  # the hub's client also raises the errors of its HTTP library
        cause = type(error).__name__
        raise ModelError(f"cannot download {repository} from the model hub ({cause}); {error_hint}") from error


def _cap_timeouts() -> None:
    """Cap the timeouts that the hub's client takes from the environment, which override any argument.

    Its HTTP library passes them to epoll, which raises OverflowError for 2**31 ms or more.
    """
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)
