"""Poses, rigid transforms, line segments, ray casting and the transform tree."""
