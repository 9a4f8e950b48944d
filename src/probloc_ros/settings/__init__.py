"""The declarations of all settings."""

from dataclasses import dataclass

from probloc_ros.settings.filter import FilterSettings
from probloc_ros.settings.inputs import InputSettings
from probloc_ros.settings.validation import ValidatedSettings


@dataclass(frozen=True)
class Settings(FilterSettings, InputSettings, ValidatedSettings):
    """Every setting of the localizer."""
