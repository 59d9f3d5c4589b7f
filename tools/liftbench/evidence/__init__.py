"""From a Harbor job folder to typed evidence."""
