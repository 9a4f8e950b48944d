import os

import pytest

pytest.importorskip("rclpy")

from probloc_ros.errors import InputError
from probloc_ros.ros.subprocess_call import call_in_subprocess


def test_function_runs_in_a_child_whose_output_is_not_the_result():
    assert call_in_subprocess(os.getppid) == os.getpid()
    assert call_in_subprocess(print, "text") is None


def test_exit_of_the_child_is_an_input_error():
    with pytest.raises(InputError, match="exited with status 9"):
        call_in_subprocess(os._exit, 9)
