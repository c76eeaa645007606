"""The four networks of "Real-time Controlling Dynamics Sensing in Air Traffic System" (Lin and others, 2019)."""
