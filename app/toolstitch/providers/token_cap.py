"""Takes an API by its name."""

from toolstitch.providers import rewrite

with_token_cap = rewrite.with_token_cap
