"""What a live cluster tells those who ask: quotes, times, reasons and its record."""
