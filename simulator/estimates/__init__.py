"""What is assumed or learned of run times."""
