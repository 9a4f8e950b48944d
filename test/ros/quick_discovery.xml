<?xml version="1.0" encoding="UTF-8"?>
<!-- A new Fast DDS participant sometimes misses the first answer, and by default then waits 3 s for the next.
     Only the first announcements are hastened: one that coincides with another participant's leaving can deadlock. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="quick_discovery" is_default_profile="true">
    <rtps>
      <builtin>
        <discovery_config>
          <initialAnnouncements>
            <count>8</count>
            <period><sec>0</sec><nanosec>200000000</nanosec></period>
          </initialAnnouncements>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
  <!-- A reader that has lost a message hears of it only at the writer's next heartbeat, by default after 3 s. -->
  <data_writer profile_name="quick_repair" is_default_profile="true">
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
    <times>
      <heartbeat_period><sec>0</sec><nanosec>200000000</nanosec></heartbeat_period>
    </times>
  </data_writer>
</profiles>
