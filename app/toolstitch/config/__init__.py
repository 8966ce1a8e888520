"""The configuration: its shape, and how a file or flags become one.

`load` is the way in. It has `document` turn YAML into plain data with line numbers, `validation` check that data
against `model`, and `profiles` layer each upstream's settings over its provider's. Each mistake is a `ConfigError` that
names the likely fix. `validation` also finds settings that are valid but can never take effect.
"""
