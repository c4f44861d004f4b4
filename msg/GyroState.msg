# The gyro node's state, once a second.
std_msgs/Header header

string model           # the name or file that was asked for, or empty
bool model_in_use      # false with no model, or with one that does not fit the stream
float64[3] bias        # rad/s: the model's, and what this run has shown beyond it
float64[3] bias_sigma  # rad/s
bool at_rest
float64 sample_rate    # Hz; 0 until the stamps have shown it

uint64 received        # messages, since the node started
uint64 dropped         # messages that were sent, and lost to a full queue or the network
string[] faults        # the kinds of fault seen in the input since the last reset
uint64[] fault_counts  # one for each kind
