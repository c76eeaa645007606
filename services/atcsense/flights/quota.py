"""Paces polls so that OpenSky's daily API credits last the whole day."""

from atcsense.core.types import Seconds

_QUOTA_PERIOD_SECONDS = 86_400
# A request costs 1 to 4 credits. A larger decrease is other clients' use, which may not recur.
_MAX_POLL_COST = 16
# Bounded, so that a process that starts with few credits detects the refill.
_MAX_INTERVAL_SECONDS = 900


class QuotaPacer:
    """Computes poll intervals from successive values of `X-Rate-Limit-Remaining`.

    OpenSky does not state when it refills the credits, so they must last for 24 h from the first response, or from the
    last response that shows a refill. The cost of a poll is the decrease between responses, which includes the use
    by other feeds with the same account or IP address.
    """

    def __init__(self) -> None:
        self.interval: Seconds = 0
        self._remaining_credits: int | None = None
        self._poll_cost = 1
        self._period_end: Seconds = 0

    def record_response(self, remaining_credits: int, now: Seconds) -> None:
        """Update `interval` for a response received at monotonic time `now`."""
        previous_credits = self._remaining_credits
        self._remaining_credits = remaining_credits
        if previous_credits is None or remaining_credits >= previous_credits or now >= self._period_end:
            self._period_end = now + _QUOTA_PERIOD_SECONDS
        if previous_credits is not None and remaining_credits < previous_credits:
            self._poll_cost = min(previous_credits - remaining_credits, _MAX_POLL_COST)
        # With no poll left the interval is kept: the next response is a refill, or an HTTP 429 that states the delay.
        if poll_count := remaining_credits // self._poll_cost:
            self.interval = min((self._period_end - now) / (poll_count + 1), _MAX_INTERVAL_SECONDS)
