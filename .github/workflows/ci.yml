name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # Lint and every test, on the ROS 2 wheels where they exist.
  wheels:
    runs-on: ubuntu-24.04
    container: python:${{ matrix.python }}-bookworm
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.12", "3.14", "3.15"]
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - run: apt-get update && apt-get install --yes cmake
      - run: .ci/run

  # The route in docs/install.md, on each distribution.
  colcon:
    runs-on: ubuntu-24.04
    container: ros:${{ matrix.distribution }}-ros-base
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        distribution: [humble, jazzy, lyrical]
    env:
      DEBIAN_FRONTEND: noninteractive
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/probloc_ros
      - name: Install the dependencies
        run: |
          git config --global --add safe.directory '*'
          apt-get update
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install --from-paths src --ignore-src --yes --rosdistro "$ROS_DISTRO"
          python3 -m venv --system-site-packages venv
          touch venv/COLCON_IGNORE
          venv/bin/pip install -r src/probloc_ros/requirements.txt 'numpy<2; python_version < "3.13"'
      - name: Build
        run: |
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          venv/bin/python -m colcon build
      - name: Test
        # Without CI, the tests that need a development tool (a browser, evo, Dask) may be skipped.
        run: |
          # shellcheck source=/dev/null
          source install/setup.bash
          python3 -c 'import launch_testing, rclpy, tf2_ros'
          env -u CI venv/bin/python -m colcon test --event-handlers console_direct+ --return-code-on-test-failure
