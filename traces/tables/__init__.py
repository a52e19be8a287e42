"""Tables in text, workbooks, Parquet and JSON, behind one interface."""
