"""What the smooth GPs cannot show: sharp changes in shares and words, fitted to a census."""
