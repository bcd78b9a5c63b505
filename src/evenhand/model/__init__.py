"""What every method and every fitted model share."""
