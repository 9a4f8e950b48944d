"""From sensor messages to beams: scan validation, deskewing, self filtering and cloud projection."""
