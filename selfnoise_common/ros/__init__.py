"""What the two nodes share. Besides the nodes and the player, only this package imports rclpy."""
