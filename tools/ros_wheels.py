"""Whether the ROS 2 wheels exist for this machine and this Python. Run as a script, it prints the answer."""

import platform
import sys

EXIST = (platform.system(), platform.machine()) == ("Linux", "x86_64") and sys.version_info < (3, 15)

if __name__ == "__main__":
    print(EXIST)
