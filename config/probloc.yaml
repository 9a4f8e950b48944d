# The localizer's defaults. Copy this file and keep the lines that you change.
/**:
  ros__parameters:

    # --- Inputs ---
    # The map's frame.
    global_frame_id: "map"
    # The odometry's frame.
    odom_frame_id: "odom"
    # The robot's frame.
    base_frame_id: "base_footprint"
    # The topic of the lidar or depth camera: scans or point clouds.
    scan_topic: "scan"
    # The topics of further lidars or cameras.
    extra_scan_topics: ""
    # Where motion comes from; lidar needs no odometry. One of tf, odom, cmd_vel, lidar.
    motion_source: "tf"
    # The Odometry topic, when motion comes from it.
    odom_topic: "odom"
    # The velocity command topic, when motion comes from it.
    cmd_vel_topic: "cmd_vel"
    # How long the robot obeys a command; 0 is until the next. [s]
    cmd_vel_timeout: 0.5
    # The Imu topic whose gyro gives the turns, or none.
    imu_topic: "imu"
    # How long a scan waits for odometry up to its last ray. [s]
    odometry_timeout: 1.0
    # Added to each scan's stamp, for a lidar whose clock is off. [s]
    scan_time_offset: 0.0
    # Whether to compensate the motion during a scan that has a time_increment.
    deskew: true
    # Time from a scan's first ray to its last, negative if reversed; 0 uses time_increment. [s]
    sweep_duration: 0.0
    # Whether to estimate and correct each lidar's timing, mount yaw and ranges.
    calibrate: true
    # Whose stamps are right if the lidar's and the odometry's disagree. One of auto, odometry, scans.
    trusted_stamps: "auto"

    # --- Node ---
    # The OccupancyGrid topic.
    map_topic: "map"
    # A map_server YAML, wall-segment JSON, PCD or PLY file, used in place of the map topic.
    map_file: ""
    # Ignore every map on the topic after the first.
    first_map_only: false
    # Publish the transform from the map's frame to the odometry's.
    tf_broadcast: true
    # How far the transform from map to odom is post-dated. [s]
    transform_tolerance: 1.0
    # Also publish the odometry as a transform, if nothing else does.
    publish_odom_tf: false
    # Velocity commands are TwistStamped, not Twist.
    enable_stamped_cmd_vel: false
    # `localized` goes false when the newest usable scan is this old; a lidar under 5 Hz gets longer. [s]
    input_timeout: 0.7
    # A relocation waits for the service `accept_relocation`.
    confirm_relocations: false
    # Start at `initial_pose`. With no pose the whole map is searched.
    set_initial_pose: false
    # Where the robot starts. [m]
    initial_pose.x: 0.0
    # Where the robot starts. [m]
    initial_pose.y: 0.0
    # The robot's initial heading. [rad]
    initial_pose.yaw: 0.0
    # Forget the pose at the lifecycle's cleanup.
    always_reset_initial_pose: false
    # Save the pose, and start from it after a restart. `set_initial_pose` comes first.
    initialize_at_saved_pose: false
    # Where the pose is saved. If empty, it goes under `$ROS_HOME/probloc_ros`.
    saved_pose_filepath: ""
    # How often the pose is saved; never, if not positive. [Hz]
    save_pose_rate: 0.5
    # How much recent input the flight recorder keeps; 0 turns it off. [s]
    recording_duration: 60.0
    # Where recordings are saved. If empty, they go under `$ROS_HOME/probloc_ros`.
    recording_directory: ""
    # The most input that the flight recorder keeps. [MB]
    recording_memory_limit: 50.0
    # The oldest recordings are deleted beyond this total. [MB]
    recording_disk_limit: 500.0
    # What the services publish about their calls. One of disabled, metadata, contents. Read at start only.
    introspection_mode: "disabled"
    # Configure and activate without a lifecycle manager. Read at start only.
    autostart_node: true
    # Time between heartbeats for Nav2's lifecycle manager; none, if not positive. [s]
    bond_heartbeat_period: 0.25
    # The seed for the next filter that is created; -1 is a random one.
    random_seed: 0

    # --- Filter ---
    # Whether the robot can move sideways. One of differential, omnidirectional.
    robot_model_type: "differential"
    # Shorter readings are ignored; -1 takes the scan's limit. [m]
    laser_min_range: -1.0
    # Longer readings are ignored; -1 takes the scan's limit. [m]
    laser_max_range: 100.0
    # The state is tracking only while the position's largest standard deviation is below this. [m]
    max_position_sigma: 1.2
    # A Nav2 keep-out mask (a map_server YAML file). Its occupied cells are never searched.
    search_mask_file: ""
    # Where a robot without a pose most likely starts: x, y, yaw, x, y, yaw, ...
    dock_poses: ""
    # Particles for a well-localized robot; the count grows with the uncertainty.
    particles: 48
    # Maximum number of beams used from a scan.
    beams: 180
    # Maximum effective number of independent beams in a scan; beams share the map's errors.
    independent_beams: 40.0
    # The particles' likelihood: field (likelihood field), ray (ray casting), or your module:Class.
    sensor_model: "field"
    # Standard deviation of a range in the ray-casting model. [m]
    ray_sigma: 0.1
    # Whether particles are proposed from the scan and the motion, or the motion alone. One of informed, bootstrap.
    proposal: "informed"
    # Fraction of the informed proposal's particles that are drawn from the motion alone.
    motion_share: 0.1
    # Particles are resampled when the effective sample size is below this fraction of them.
    resample_below: 0.5
    # The filter's moves, in order: drift, grid, block, backtrack, or your module:Class; and last, search. Without a
    # pose the map is always searched.
    remedies: ["drift", "grid", "backtrack", "search"]
    # Whether every move runs at every keyframe, or when needed. One of on_demand, always.
    rejuvenation: "on_demand"
    # The drift move's acceptance rule. One of metropolis, boltzmann, smcp3.
    drift_rule: "metropolis"
    # Backtracking depths, in keyframes of 0.25 m.
    backtrack_schedule: [2, 4, 8]
    # Maximum threads for a search or a large particle set; results do not depend on it.
    threads: 2
