"""The server as a process.

launch.py starts it or its workers, on the socket from listener.py. acceptor.py takes each connection, and protocol.py
speaks HTTP on it, or socket_protocol.py a WebSocket. signals.py takes a new configuration, and stops without cutting
streams.
"""
