# A multicopter with mavros, and a microphone on audio_capture or another audio driver.
/**/dedrl_denoiser_node:
  ros__parameters:
    imu_topic: mavros/imu/data_raw mavros/imu/data

/**/egonoise_node:
  ros__parameters:
    audio_topic: audio/audio audio
    # PX4 fills the first, and ArduPilot the second.
    motor_topic: mavros/esc_status/status mavros/esc_telemetry/telemetry
    # The blades of each propeller. Motors that the drone lacks do no harm.
    ratios: esc1=2 esc2=2 esc3=2 esc4=2 esc5=2 esc6=2 esc7=2 esc8=2
