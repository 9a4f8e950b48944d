timestamp: 1000.500000000
frame_id: "map"
x: 1.500000
y: 2.250000
z: 0.0
yaw: -0.500000
map: grid-03a34a17
