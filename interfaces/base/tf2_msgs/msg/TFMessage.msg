# What /tf carries.
geometry_msgs/TransformStamped[] transforms
