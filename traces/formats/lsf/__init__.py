"""IBM Spectrum LSF: `bjobs` as a table or JSON, and the long form of `bacct`."""
