"""Find out what went wrong, from a saved reply or from a live provider.

`saved` reads a reply or a capture. `explanation` replays one and says what each delta became, and `summary` sums up a
folder of them. Both give JSON, which `terminal` and `page` show, in the sentences of `wording`. `probe` runs small tool
loops against a provider to find the quirks that it needs.
"""
