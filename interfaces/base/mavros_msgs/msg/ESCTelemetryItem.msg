# One speed controller, as ArduPilot reports it.
std_msgs/Header header
float32 temperature
float32 voltage
float32 current
float32 totalcurrent
int32 rpm
uint16 count
