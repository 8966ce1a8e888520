"""What is told of a request once it has ended.

turn.py has the `TurnReport`, for which error_excerpt.py makes an upstream's message safe. log.py writes it as log
lines, and is how any module logs.
"""
