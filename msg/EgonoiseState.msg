# The audio node's state, once a second. Counts are since the node started.
std_msgs/Header header

string model            # the file in use, or empty
uint32 sample_rate      # Hz; 0 until audio has arrived
float64 delay           # s, algorithmic
float64 input_level     # dB against full scale, over the last half second
float64 output_level

string[] motors         # those that guide the suppression
float64[] fundamentals  # Hz, one for each motor

uint64 received         # audio messages
uint64 motor_messages
uint64 dropped          # messages of either kind that were sent, and lost to a full queue or the network
uint64 refused          # messages past a limit, or that could not be decoded
float64 lost_seconds    # gaps in the audio
uint64 restarts         # times that the audio's time jumped back
