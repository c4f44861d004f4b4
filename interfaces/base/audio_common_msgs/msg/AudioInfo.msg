# How to read a stream of AudioData.
uint8 channels
uint32 sample_rate
string sample_format  # GStreamer's name, such as S16LE
uint32 bitrate
string coding_format  # wave or mp3
