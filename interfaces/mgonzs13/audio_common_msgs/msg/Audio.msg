# Samples with their format.
AudioData audio_data
AudioInfo info
