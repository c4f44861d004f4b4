"""Run by test_profiles.py in a process whose audio_common_msgs is mgonzs13's."""

import numpy as np
from audio_common_msgs.msg import AudioStamped
from ros.harness import BEST_EFFORT

from egonoise_node import offline
from egonoise_node.simulation import simulate_robot
from selfnoise_common.ros.stamps import to_stamp
from selfnoise_common.samples import Scene, Sound


def test_audio_stamped_comes_out_as_its_player_needs_it(ros):
    output = ros.collect(AudioStamped, "audio_denoised")
    ros.start("egonoise_node", "drone")
    publisher = ros.publisher(AudioStamped, "audio", BEST_EFFORT, ["audio_denoised"])
    chunks = (simulate_robot("drone", 1.024, seed=0).sound.samples * 32768).astype(np.int16).reshape(-1, 512)
    for number, chunk in enumerate(chunks):
        message = AudioStamped()
        message.header.stamp = to_stamp(10**12 + number * 32_000_000)
        info = message.audio.info
        info.format, info.channels, info.rate, info.chunk = 8, 1, 16000, 512
        message.audio.audio_data.int16_data = chunk.tolist()
        publisher.publish(message)
        ros.pause(0.01)
    ros.wait(lambda: sum(message.audio.info.chunk for message in output) == chunks.size, "the output", 20)

    for message in output:
        info = message.audio.info
        assert (info.format, info.channels, info.rate) == (8, 1, 16000)
        assert info.chunk == len(message.audio.audio_data.int16_data)
    expected = offline.denoise(Scene(Sound(chunks.ravel() / np.float32(32768), 16000), None))
    samples = np.concatenate([message.audio.audio_data.int16_data for message in output])
    np.testing.assert_allclose(samples, expected * 32768, atol=1)
