# The EuRoC drone's IMU, from `selfnoise play` or from a bag converted for `ros2 bag play`.
/**/dedrl_denoiser_node:
  ros__parameters:
    imu_topic: imu0 imu/data
    model: euroc
