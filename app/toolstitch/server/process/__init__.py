"""The server as a process.

launch.py starts it, on the socket from listener.py. acceptor.py takes each connection, and protocol.py speaks HTTP on
it, or socket_protocol.py a WebSocket. workers.py runs several. reload.py takes a new configuration, and drain.py stops
without cutting streams.
"""
