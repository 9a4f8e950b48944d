# The simulator's defaults. Copy this file and keep the lines that you change.
simulator:
  ros__parameters:
    # Preset for the settings left at their defaults. One of low_noise, high_noise, askew, kidnap, clutter, crowd,
    # changed, glass, slip, corridor, twin_rooms, blocked, wrong_map, off_map, stale_map, gaps, plan, restocked,
    # moved_racks, trailer, see_through, hall, ring, round_room, frozen_odometry, dead_odometry, clockwise,
    # stamped_at_end, uncalibrated, crop_rows, car_park, racing, truncated_yaw, noisy_range_limit, ramp, covered.
    scenario: "low_noise"
    # Random seed.
    seed: 0
    # 0 runs the whole route, or 60 s without one; the node runs indefinitely. [s]
    duration: 0.0
    # A built-in world, or the path of a wall JSON or map_server YAML file.
    world: "office"
    # Rasterized from the walls, or built from noisy scans. One of exact, surveyed.
    map_kind: "exact"
    # Cell size of the map. [m]
    resolution: 0.05
    # auto follows the program, goal or stops, or wanders. One of auto, cmd_vel.
    driver: "auto"
    # A JSON file with a start pose and controls.
    program: ""
    # Waypoints: x, y, x, y, ... [m]
    stops: ""
    # A goal to pursue, or random.
    goal: ""
    # Rooms and doorways for the goal; by default WORLD_rooms.json.
    rooms_file: ""
    # Tasks and goals; by default WORLD_goals.json.
    goals_file: ""
    # x, y, yaw; of several, one is sampled. Random if empty.
    start: ""
    # Time at rest before driving. [s]
    wait: 0.5
    # Maximum speed of the auto driver. [m/s]
    speed: 0.6
    # Maximum turn rate of the auto driver. [rad/s]
    turn_rate: 1.2
    # Whether the robot also moves sideways.
    omnidirectional: false
    # A 2D lidar, a ring lidar or a depth camera. One of lidar, rings, depth.
    sensor: "lidar"
    # Rings of a ring lidar, spanning -15 to 15 degrees.
    rings: 16
    # Scans per second. [Hz]
    scan_rate: 10.0
    # Rays per scan, or per ring.
    rays: 360
    # Horizontal field of view. [rad]
    field_of_view: 6.283185307179586
    # Maximum range. [m]
    range_max: 12.0
    # Standard deviation of a range. [m]
    range_noise: 0.01
    # Fraction of rays that return NaN.
    dropouts: 0.005
    # Sweep duration as a fraction of the scan period.
    sweep: 0.0
    # Sensor x in the base frame. [m]
    mount_x: 0.1
    # Sensor y in the base frame. [m]
    mount_y: 0.0
    # Sensor yaw in the base frame. [rad]
    mount_yaw: 0.0
    # Height of the sensor above the floor. [m]
    mount_z: 0.6
    # Downward pitch of a 3D sensor. [rad]
    mount_pitch: 0.0
    # Mount the sensor upside down.
    upside_down: false
    # Measure the rays in the reverse of the reported order.
    reversed_rays: false
    # Stamp scans at the end of the sweep.
    stamp_at_end: false
    # Delay of the scan stamps. [s]
    stamp_delay: 0.0
    # Whether time_increment is filled in.
    sweep_reported: true
    # x, y, yaw: the true mount minus the one in TF.
    mount_error: ""
    # A 2D lidar reports no return as range_max plus noise.
    noisy_range_limit: false
    # Messages per revolution; only in a bag.
    sectors: 1
    # True distance per reported distance.
    distance_scale: 0.99
    # True rotation per reported rotation.
    turn_scale: 1.02
    # Yaw drift of the odometry. [rad/m]
    drift: 0.004
    # Odometry position sigma after 1 m. [m]
    distance_noise: 0.01
    # Odometry yaw sigma after 1 rad or 1 m. [rad]
    turn_noise: 0.01
    # Slip angle per lateral acceleration. [rad s^2/m]
    sideslip: 0.0
    # The odometry omits slower rotation. [rad/s]
    turn_rate_deadband: 0.0
    # Delay of the odometry and its stamps; only in a bag. [s]
    odometry_delay: 0.0
    # Odometry is stamped in bursts; only in a bag. [s]
    odometry_burst_period: 0.0
    # Record a gyro on /imu; only in a bag.
    gyro: false
    # Tags that measure the pose: x, y, x, y, ... [m]
    tags: ""
    # Distance within which a tag is detected. [m]
    tag_range: 3.0
    # Noise of a radio position measurement; 0 for none. [m]
    radio_sigma: 0.0
    # Fraction of tag and radio measurements that are false.
    measurement_outliers: 0.05
    # Time from such a measurement's stamp to its arrival. [s]
    measurement_delay: 0.2
    # Give the localizer an initial pose.
    start_known: true
    # Position error of the initial pose. [m]
    start_error: 0.1
    # Yaw error of the initial pose. [rad]
    start_turn_error: 0.03
    # Add the world's clutter, or random boxes if it has none.
    clutter: false
    # Number of pedestrians around the robot.
    people: 0
    # Fraction of the walls that are glass.
    glass: 0.0
    # Time between kidnaps; 0 for none. [s]
    kidnap_period: 0.0
    # Period of 2 s wheel slips; 0 for none. [s]
    slip_period: 0.0
    # Period of lidar occlusions; 0 for none. [s]
    cover_period: 0.0
    # Duration of each occlusion. [s]
    cover_duration: 5.0
    # Fraction of a full turn that an occlusion leaves open.
    cover_opening: 0.1
    # Period of 8 s odometry freezes; 0 for none. [s]
    freeze_period: 0.0
    # The odometry is constant.
    dead_odometry: false
    # The lidar sees only the legs of free-standing furniture.
    furniture_on_legs: false
    # x, y, yaw at which a 13 m trailer parks after 14 s.
    trailer: ""
    # Start x, end x and gradient of a ramp, for a 2D lidar.
    ramp: ""
    # Growth of free-standing obstacles since mapping. [m]
    obstacle_growth: 0.0
    # Sigma of their displacement since mapping. [m]
    obstacle_shift: 0.0
    # Fault injected into the map. One of none, furniture, rebuilt, cropped, stale, gaps, plan, restocked, moved_rows.
    map_fault: "none"
    # Length on the map per true length.
    map_scale: 1.0
    # How long the node waits for a localizer to appear. [s]
    localizer_wait: 3.0
    # Publish /clock, for nodes with use_sim_time.
    publish_clock: false
    # Simulated seconds per real second; needs publish_clock.
    time_scale: 1.0
    # Publish the odometry velocity as cmd_vel (auto driver).
    publish_cmd_vel: false
    # Subscribe to TwistStamped instead of Twist.
    enable_stamped_cmd_vel: false
