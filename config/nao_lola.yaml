# A NAO with nao_lola, which has no audio: that comes from audio_capture or another audio driver.
/**/dedrl_denoiser_node:
  ros__parameters:
    imu_topic: imu

/**/egonoise_node:
  ros__parameters:
    audio_topic: audio/audio audio
    motor_topic: joint_states
    # π times each joint's gear ratio in Aldebaran's documentation of the NAO 6: see docs/robots.md.
    # One motor drives both hips' yaw and pitch.
    ratios: >-
      HeadYaw=472.1
      HeadPitch=544.2
      LShoulderPitch=472.1 RShoulderPitch=472.1
      LShoulderRoll=544.2 RShoulderRoll=544.2
      LElbowYaw=472.1 RElbowYaw=472.1
      LElbowRoll=544.2 RElbowRoll=544.2
      LWristYaw=159.0 RWristYaw=159.0
      LHand=113.9 RHand=113.9
      LHipYawPitch=632.4
      LHipRoll=632.4 RHipRoll=632.4
      LHipPitch=411.1 RHipPitch=411.1
      LKneePitch=411.1 RKneePitch=411.1
      LAnklePitch=411.1 RAnklePitch=411.1
      LAnkleRoll=632.4 RAnkleRoll=632.4
