# Both nodes on their standard topics, with no models. Copy this file to make a profile; docs/settings.md lists
# what it can hold. A node starts if it has a section here.
/**/dedrl_denoiser_node:
  ros__parameters:
    imu_topic: imu/data

/**/egonoise_node:
  ros__parameters:
    audio_topic: audio
    motor_topic: joint_states
