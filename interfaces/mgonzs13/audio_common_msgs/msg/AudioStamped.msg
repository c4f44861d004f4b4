# Samples with their format, and the time at which reading them began.
std_msgs/Header header
Audio audio
