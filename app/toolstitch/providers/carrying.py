"""Takes an API by its name."""

from toolstitch.providers import rewrite

fit_to = rewrite.fit_to
