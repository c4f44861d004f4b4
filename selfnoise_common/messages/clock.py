"""When each chunk of audio was heard."""

import math

from selfnoise_common.findings import Finding

_EXACT = 2e-4  # s of overlap between chunks that is still rounding or drift, not jitter
_JITTER_MEMORY = 10.0  # s of sound for which stamps are distrusted after jitter
_JUMP_BACK = 0.5  # s
_JUMP_AHEAD = 2.0  # s
_WINDOW, _WINDOW_CHUNKS = 0.5, 6  # the least that is searched for a punctual chunk
_MIN_GAP = 0.005  # s
_DRIFT_GAIN = 0.25
_PACE_WINDOW = 10.0  # s of sound
_PACE_TOLERANCE = 0.05
_FINDING_MEMORY = 5.0  # s of sound


class AudioClock:
    """Gives each chunk the time of its first sample.

    Stamps that never make chunks overlap are exact, and are used as they are. Other stamps, and arrival times, are
    the true time plus a delay that varies. Then the clock counts samples, and follows the least delayed chunks:
    at once if one is early, slowly if all are a little late (drift), and in one step if all are a chunk late (a loss).
    """

    _least: float  # s, the delay of the most punctual chunk in the window
    _span: float  # s that the window has lasted

    def __init__(self) -> None:
        self.gaps = 0
        self.lost_seconds = 0.0
        self.restarts = 0
        self.reset()

    def reset(self) -> None:
        """Forget the stream, and keep the counts."""
        self._next: float | None = None  # where the next chunk starts if it follows on
        self._observed = self._observed_end = 0.0
        self._heard = 0.0  # s of sound so far
        self._jitter_at = self._gap_at = self._restart_at = -math.inf
        self._last_gap = 0.0
        self._pace, self._pace_from = 1.0, (0.0, 0.0)
        self._open_window()

    def place(self, observed: float | None, duration: float, stamped: bool) -> tuple[float, bool]:
        """Return a chunk's time, and whether time went back before it.

        `observed` is its start according to its stamp or, if not `stamped`, its arrival. With None it follows on.
        """
        restart = self._next is not None and observed is not None and self._went_back(observed, duration)
        if restart:
            self.reset()
            self.restarts += 1
            self._restart_at = 0.0
        if self._next is None:
            time = observed or 0.0
            self._pace_from = (time, 0.0)
        elif observed is None:
            time = self._next
        else:
            time = self._follow(self._next, observed, duration, stamped)
            self._measure_pace(observed)
        self._observed = time if observed is None else observed
        self._observed_end = self._observed + duration
        self._next = time + duration
        self._heard += duration
        return time, restart

    def findings(self) -> list[Finding]:
        found = []
        if self._heard - self._restart_at < _FINDING_MEMORY:
            found.append(Finding("audio_time_back", "the audio's time jumped back, as in a looping bag: started again"))
        if self._heard - self._gap_at < _FINDING_MEMORY:
            text = f"audio was lost or paused: {self.lost_seconds:.2f} s so far, in {self.gaps} gap(s)"
            found.append(Finding("audio_lost", text))
        if abs(self._pace - 1) > _PACE_TOLERANCE:
            text = (
                f"each second brings {self._pace:.2f} s of audio: unless it is being lost or replayed at another "
                "speed, its rate or channel count is wrong; check its AudioInfo, or sample_rate and channels"
            )
            found.append(Finding("audio_pace", text))
        return found

    def _went_back(self, observed: float, duration: float) -> bool:
        # By the ends too, since a start worked out from an arrival moves back when a chunk is longer than the last.
        return max(observed - self._observed, observed + duration - self._observed_end) < -_JUMP_BACK

    def _follow(self, expected: float, observed: float, duration: float, stamped: bool) -> float:
        error, gap = observed - expected, max(0.6 * duration, _MIN_GAP)
        if observed - self._observed_end < -_EXACT:
            self._jitter_at = self._heard
            if self._last_gap:  # the last chunk was only late, and this one is catching up
                self.gaps, self.lost_seconds = self.gaps - 1, self.lost_seconds - self._last_gap
                self._gap_at = -math.inf
        self._last_gap = 0.0
        if error > _JUMP_AHEAD or (stamped and self._heard - self._jitter_at > _JITTER_MEMORY):
            if error > gap:
                self._count_gap(error)
                self._last_gap = error
            self._open_window()
            return observed
        correction = max(min(error, 0.0), -duration)
        self._least = min(self._least, error - correction)
        # Neither a stall nor the burst after it fills a window, which therefore holds the burst's punctual end.
        self._span += min(max(observed - self._observed, 0.0), 2 * duration)
        if self._span >= max(_WINDOW, _WINDOW_CHUNKS * duration):
            if self._least > gap:
                self._count_gap(self._least)
            correction += self._least if self._least > gap else _DRIFT_GAIN * max(self._least, 0.0)
            self._open_window()
        return expected + correction

    def _open_window(self) -> None:
        self._least, self._span = math.inf, 0.0

    def _count_gap(self, seconds: float) -> None:
        self.gaps += 1
        self.lost_seconds += seconds
        self._gap_at = self._heard

    def _measure_pace(self, observed: float) -> None:
        time, heard = self._pace_from
        if observed - self._observed_end > _JUMP_AHEAD:
            self._pace_from = (observed, self._heard)
        elif self._heard - heard >= _PACE_WINDOW and observed > time:
            self._pace, self._pace_from = (self._heard - heard) / (observed - time), (observed, self._heard)
