"""What the tracks share: the settings, and the state of the run."""

import numpy as np

# The tracks: an unknown IMU with its factory's calibration, an unknown IMU with none, and the model's IMU.
FREE, ROUGH, MODEL = 0, 1, 2
RIVAL = 3  # among the priors, which otherwise go with the tracks
START_TILT = 0.1  # rad, the error of a tilt that rests on one reading

OPTIONS = np.dtype(
    [
        ("open_loop", "?"),
        ("gravity_removed", "?"),
        ("constant_dt", "f8"),
        ("rate_unit", "f8"),
        ("acceleration_unit", "f8"),
    ],
    align=True,
)
RUN = np.dtype(
    [
        ("levelled", "i8"),
        ("in_use", "i8"),  # which track is published
        ("fallback", "i8"),  # which one would be, without the model
        ("rejected", "i8"),  # whether the model has been found not to fit
        ("span", "f8"),  # s in the open epoch
        ("blind", "f8"),  # s since the last usable rate
        ("numb", "f8"),  # s without acceleration in the open epoch
        ("doubt", "f8"),  # rad of unseen turn that the tracks have not been told of
        ("unseen", "f8"),  # s likewise
        ("first", "f8", 3),  # the first rate, if its stamp was zero
        ("posture", "f8", 4),  # where gravity pointed in the model's training, and the least cosine to that
        ("attitude", "f8", 4),  # as published
        ("plain_reach", "f8", (3, 3)),  # the open loop's dependence on the bias
        ("plain_variance", "f8"),
        ("plain_bias", "f8", (3, 3)),
        ("plain_covariance", "f8", (3, 3)),
    ]
)
