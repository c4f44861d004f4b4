# Every speed controller, in the order of the outputs.
std_msgs/Header header
ESCTelemetryItem[] esc_telemetry
