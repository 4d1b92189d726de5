"""The `bundlefmt` command: arguments in, text out."""
