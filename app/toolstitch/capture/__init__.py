"""Turns that were not sound, saved so that they can be run again with no upstream.

recorder.py chooses the turns and keeps their folder. format.py records, writes and reads a capture. replay.py feeds
one to a new supervisor.
"""
