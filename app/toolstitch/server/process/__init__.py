"""The server as a process.

launch.py starts it, on the socket from listener.py, with protocol.py on each connection. workers.py runs several.
reload.py takes a new configuration, and drain.py stops without cutting streams.
"""
