"""What is told of a request once it has ended.

turn.py has the `TurnReport`, for which error_excerpt.py makes an upstream's message safe. lines.py writes it as log
lines. log.py is how any module logs.
"""
