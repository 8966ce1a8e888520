"""What is kept in the store between requests.

turn_memory.py has signatures and reasoning, and lessons.py the cures that have worked. archive.py has stored responses
and the ids that were replaced. stores.py opens the store, and has the view of it that tolerates an outage.
"""
