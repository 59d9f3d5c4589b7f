"""Images for the embedded sandbox: locked bases, pulls by digest and builds, each cached by its content."""
