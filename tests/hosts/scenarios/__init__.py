"""The scenarios. Every file here is loaded, and registers its own with `@scenario`."""
