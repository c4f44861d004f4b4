# How to read an AudioData.
int32 format  # PortAudio's code: 1 float32, 2 int32, 8 int16, 16 int8, 32 uint8
int32 channels
int32 rate
int32 chunk  # samples per channel in this message
