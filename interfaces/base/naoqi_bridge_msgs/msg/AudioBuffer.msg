# Sound from a NAO's microphones, stamped when it reached the driver.
std_msgs/Header header
uint16 frequency
uint8[] channel_map  # where each channel sits: 0 to 2 front left, centre, right; 3 to 5 the same at the rear
int16[] data  # interleaved
