<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS's usual 0.5 MB of shared memory cannot hold one large cloud, so most would have to be sent again. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>roomy</transport_id>
      <type>SHM</type>
      <segment_size>25000000</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="sender_of_clouds" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>roomy</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
