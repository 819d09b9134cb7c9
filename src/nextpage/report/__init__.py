"""Sessions in, one HTML file out, which works offline and is safe to pass around."""
