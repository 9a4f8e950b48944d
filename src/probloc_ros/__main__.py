"""`python -m probloc_ros` is `probloc`."""

from probloc_ros.cli.app import main

if __name__ == "__main__":
    main()
