"""The ZED stereo cameras."""
