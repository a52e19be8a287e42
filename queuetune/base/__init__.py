"""What every layer uses: errors, validated values, array types, CSV and logs."""
