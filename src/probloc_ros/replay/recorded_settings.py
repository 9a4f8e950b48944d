"""Applies the settings that the node's flight recorder stores in its bags."""

import json
from collections.abc import Container

from probloc_ros.errors import InputError
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.incident_bag import SEARCH_MASK_NAME, SETTINGS_TOPIC
from probloc_ros.settings import Settings
from probloc_ros.settings.declaration import get_declarations
from probloc_ros.settings.parsing import update_settings

_PLUGIN_SETTINGS = ("remedies", "sensor_model")


def apply_recorded_settings(bag: Bag, settings: Settings, explicit_names: Container[str]) -> tuple[Settings, list[str]]:
    """Return `settings` with the bag's value for each that is at its default and not explicit, and notes for the user.

    A recorded `module:Class` is not applied, since a bag must not be able to load code.
    """
    notes = []
    values = {}
    mask_copy = (bag.path if bag.path.is_dir() else bag.path.parent) / SEARCH_MASK_NAME
    try:
        for _, _, message in bag.read_messages([SETTINGS_TOPIC]):
            recorded = json.loads(message.data)
            for name, entry in get_declarations(Settings).items():
                if (
                    name not in recorded
                    or name in explicit_names
                    or getattr(settings, entry.attribute) != entry.default
                ):
                    continue
                if name in _PLUGIN_SETTINGS and ":" in str(recorded[name]):
                    notes.append(f"The node ran with {name}: {recorded[name]}. To load that code, give it with --set.")
                elif name != "search_mask_file" or not recorded[name]:
                    values[name] = recorded[name]
                elif mask_copy.is_file():
                    values[name] = str(mask_copy)
                else:
                    notes.append(f"The copy of {name} {recorded[name]} is missing from the bag. Give it with --set.")
        return update_settings(settings, values), notes
    except (InputError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{bag.path}: the settings on {SETTINGS_TOPIC} are invalid: {error}") from None
