import numpy as np
from PIL import Image

from probloc_ros.tutorial.goal_chapter import draw_goal_chapter


def test_true_goal_colour_appears_in_both_panels(tmp_path):
    routes, goals = draw_goal_chapter(tmp_path)
    assert Image.open(routes).width > 500
    is_second_colour = (np.asarray(Image.open(goals).convert("RGB")) == (255, 127, 14)).all(axis=2)
    assert all(half.sum() > 1000 for half in np.array_split(is_second_colour, 2))
