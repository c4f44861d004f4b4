"""ROS 1 and ROS 2 bags. Imported only when one is read or written."""
