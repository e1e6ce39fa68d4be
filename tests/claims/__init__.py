"""What the chapters say, where no cell prints it and no other test holds it."""
