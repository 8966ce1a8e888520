"""The former home of these names, until their importers have moved."""

from toolstitch.upstream.connections import transport_for
from toolstitch.upstream.network import forget_authorities, is_loopback

__all__ = ["forget_authorities", "is_loopback", "transport_for"]
