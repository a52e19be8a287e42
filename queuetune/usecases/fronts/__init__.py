"""What users do with a stored front: read, query and export it, and get advice and reports."""
