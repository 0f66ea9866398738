"""Times, numbers and features, however they are spelt."""
