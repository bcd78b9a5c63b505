"""The parts of the click models that import PyTorch. Only training and scoring load them."""
