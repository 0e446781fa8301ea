# Your settings for every project. A project's own files override them.
# Other tools read these keys. skillgate only merges them.

# What agents call you.
name: ""

# The editor that you use.
ide: ""
