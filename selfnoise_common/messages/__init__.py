"""Decoders for what drivers publish. They take the message objects of rclpy and rosbags, and import neither."""
