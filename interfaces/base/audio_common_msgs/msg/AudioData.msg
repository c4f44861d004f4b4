# A piece of an audio stream: interleaved PCM, or MP3.
uint8[] data
