# One speed controller, as PX4 reports it.
std_msgs/Header header
int32 rpm
float32 voltage
float32 current
