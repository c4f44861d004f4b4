# A piece of an audio stream, with the time of its first sample.
std_msgs/Header header
AudioData audio
